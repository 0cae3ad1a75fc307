"""What the hover says of one load, store or atomic."""

from collections.abc import Callable, Iterator

from maskwright.report.figures import byte_size, estimated, percentage, plural
from maskwright.report.model import Site, SiteRow
from maskwright_lsp import markdown

_HEADLINES = {
    "safe": "in bounds for every lane of every launch seen",
    "out-of-bounds": "out of bounds",
    "unknown": "not decided",
    "unreached": "not reached",
}
_CELLS = {"#": "■", ".": "·", "+": "▪"}
_LEGEND = {"#": "active", ".": "masked", "+": "some of each"}


def site_paragraphs(site: Site) -> Iterator[str]:
    """Markdown. Tables are fixed-width blocks, since Neovim does not lay out Markdown's."""
    if site.reason.startswith("not checked"):
        yield f"**{site.op}**: {markdown.prose(site.reason)}"
        return
    yield f"**{site.op}: {_HEADLINES[site.verdict]}**"
    if site.reason:
        yield markdown.prose(site.reason)
    if facts := [*_shared_facts(site), *_totals(site)]:
        yield markdown.block(_aligned(facts) + _launch_table(site) + _edge_picture(site))


def _tile(row: SiteRow) -> str:
    return " x ".join(map(str, row.tile)) or "scalar"


def _touched(row: SiteRow) -> str:
    return f"{row.touched[0]:,} to {row.touched[1]:,}" if row.touched else ""


# What all launches share is said once, and what differs becomes a column.
_FACTS: dict[str, Callable[[SiteRow], str]] = {
    "tensor": lambda row: row.tensor,
    "tile": _tile,
    "elements": _touched,
}


def _shared_facts(site: Site) -> Iterator[tuple[str, str]]:
    for name, fact in _FACTS.items():
        if not _varies(site, fact) and site.rows and fact(site.rows[0]):
            yield name, fact(site.rows[0])
    if len(site.rows) == 1 and not site.more_rows:
        yield "launch", site.rows[0].launch


def _varies(site: Site, fact: Callable[[SiteRow], str]) -> bool:
    return len(set(map(fact, site.rows))) > 1


def _totals(site: Site) -> Iterator[tuple[str, str]]:
    if not site.lanes:
        return
    share, masked = percentage(site.active_lanes, site.lanes), site.lanes - site.active_lanes
    suffix = "" if site.exact else " (estimated)"
    yield "lanes", f"{site.active_lanes:,} active ({share}), {masked:,} masked{suffix}"
    moved, attempted = byte_size(site.bytes), byte_size(site.attempted_bytes)
    yield "bytes", f"{moved} moved of {attempted} attempted{suffix}"


def _launch_table(site: Site) -> list[str]:
    if len(site.rows) + site.more_rows < 2:
        return []
    columns = {
        "launch": lambda row: row.launch,
        "verdict": lambda row: row.verdict.replace("-", " "),
        "active": lambda row: estimated(percentage(row.active_lanes, row.lanes), row.exact),
        "bytes": lambda row: estimated(byte_size(row.bytes), row.exact),
        **{name: fact for name, fact in _FACTS.items() if _varies(site, fact)},
    }
    if not _varies(site, columns["verdict"]):
        del columns["verdict"]
    rows = [tuple(cell(row) for cell in columns.values()) for row in site.rows]
    more = [f"and {plural(site.more_rows, 'other launch')}"] if site.more_rows else []
    return ["", *_aligned([tuple(columns), *rows]), *more]


def _edge_picture(site: Site) -> list[str]:
    if not site.edge:
        return []
    used = [mark for mark in _CELLS if any(mark in row for row in site.edge)]
    legend = "  ".join(f"{_CELLS[mark]} {_LEGEND[mark]}" for mark in used)
    picture = [row.translate(str.maketrans(_CELLS)) for row in site.edge]
    return ["", f"edge tile ({legend})", *picture]


def _aligned(rows: list[tuple[str, ...]] | list[tuple[str, str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
