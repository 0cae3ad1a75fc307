"""Makes a block pointer's access keep to the shape that the pointer declares."""

import ast

from maskwright.fixes import calls, filler
from maskwright.fixes.proof import attempt
from maskwright.fixes.scope import Scope, called_name
from maskwright.fixes.site import Site, access_of
from maskwright.report.model import Fix


def uses_block_pointer(site: Site) -> bool:
    """Some Tritons lower a block pointer to plain pointers, so the source has a say too."""
    if site.example.access.form == "block-pointer" or calls.argument(site, "boundary_check"):
        return True
    pointer = calls.argument(site, "pointer")
    sources = Scope(site.function, site.call).sources(pointer) if pointer else []
    return any(
        isinstance(each, ast.Call) and called_name(each) in ("make_block_ptr", "advance")
        for each in sources
    )


def boundary_check(site: Site) -> Fix | None:
    rank = len(access_of(site.example).pointer.type.shape)
    if "boundary_check" not in calls.parameters(site) or not rank:
        return None
    axes = str(tuple(range(rank)))
    values = {"boundary_check": axes}
    # Without a padding, the lanes that are left out hold no defined value.
    if "padding_option" in calls.parameters(site) and not calls.argument(site, "padding_option"):
        values["padding_option"] = '"zero"'
    edits = tuple(calls.with_arguments(site, values))
    if not attempt(site, edits).results:
        return None
    if "padding_option" in values and filler.fillers(site) & {"lowest", "highest"}:
        site.remark = (
            f"`boundary_check={axes}` fits, but a padding of zero would change the reduction "
            "that the value feeds; add it, and a `where` before the reduction"
        )
        return None
    return Fix(f"Add `boundary_check={axes}`", edits)
