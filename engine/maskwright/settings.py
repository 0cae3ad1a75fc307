"""The settings of `[tool.maskwright]`, shared by the command line and the editor."""

import difflib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

_TARGET = re.compile(r"sm_\d{2,3}a?|gfx[0-9a-f]{3,4}")


@dataclass(frozen=True)
class Settings:
    target: str = "sm_90"
    timeout_s: float = 30.0  # for running one file's code
    memory_mb: int = 8192  # resident memory of the process that runs it
    analysis_budget_s: float = 2.0  # for each launch
    test_budget_s: float = 60.0  # for the project's tests, for each file; 0 turns them off
    infer: bool = True
    enable: tuple[str, ...] = ()  # codes that are off by default
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class Mistake(NamedTuple):
    key: str
    message: str


def parse_settings(
    table: Mapping[str, Any], codes: Collection[str]
) -> tuple[Settings, list[Mistake]]:
    """A mistaken setting keeps its default."""
    valid: dict[str, Any] = {}
    mistakes: list[Mistake] = []
    for key, value in table.items():
        if problems := list(_problems(key, value, codes)):
            mistakes += [Mistake(key, problem) for problem in problems]
        else:
            valid[key] = type(getattr(Settings, key))(value)
    return Settings(**valid), mistakes


def _problems(key: str, value: object, codes: Collection[str]) -> Iterator[str]:
    names = [field.name for field in fields(Settings)]
    if key not in names:
        yield f"unknown setting `{key}`; {_suggestion(key, names)}"
    elif wanted := _wanted_instead(key, value):
        shown = str(value).lower() if isinstance(value, bool) else repr(value)
        yield f"`{key}` must be {wanted}, not {shown}"
    elif key in ("enable", "ignore") and isinstance(value, list):
        for code in value:
            if code not in codes:
                yield f"unknown code `{code}` in `{key}`; {_suggestion(code, codes)}"


def _wanted_instead(key: str, value: object) -> str | None:
    default = getattr(Settings, key)
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "true or false"
    if isinstance(default, tuple):
        fits = isinstance(value, list) and all(isinstance(item, str) for item in value)
        return None if fits else 'a list of strings, such as ["a", "b"]'
    if key == "target":
        fits = isinstance(value, str) and bool(_TARGET.fullmatch(value))
        return None if fits else 'a GPU architecture, such as "sm_90" or "gfx942"'
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    number = value if is_number and isinstance(value, int | float) else math.nan
    if isinstance(default, int):
        return None if isinstance(number, int) and number > 0 else "a whole number above 0"
    if key == "test_budget_s":
        return None if 0 <= number < math.inf else "a number of seconds, 0 or more"
    return None if 0 < number < math.inf else "a number of seconds above 0"


def _suggestion(word: str, choices: Collection[str]) -> str:
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean `{close[0]}`?"
    return f"the choices are {', '.join(sorted(choices))}"
