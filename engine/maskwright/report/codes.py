"""The page that explains each finding code."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


@cache
def _pages() -> dict[str, Path]:
    shipped = _PACKAGE / "codes"
    folder = shipped if shipped.is_dir() else _PACKAGE.parents[1] / "docs" / "codes"  # a checkout
    return {page.stem: page for page in sorted(folder.glob("*.md"))}


def known_codes() -> list[str]:
    return list(_pages())


def page_of(code: str) -> Path | None:
    return _pages().get(code)
