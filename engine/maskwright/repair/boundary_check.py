"""Makes a block pointer's access keep to the shape that the pointer declares."""

import ast

from maskwright.model.report import Fix
from maskwright.repair import access_call, padding
from maskwright.repair.masked_values import judged, writes_reached
from maskwright.repair.proof import prove
from maskwright.repair.scope import Scope, called_name
from maskwright.repair.site import FaultySite, access_of


def uses_block_pointer(site: FaultySite) -> bool:
    """Whether the IR or the source shows one; some Tritons lower it to plain pointers."""
    if site.example.access.form == "block-pointer" or access_call.argument(site, "boundary_check"):
        return True
    pointer = access_call.argument(site, "pointer")
    sources = Scope(site.function, site.call).sources(pointer) if pointer else []
    return any(
        isinstance(each, ast.Call) and called_name(each) in ("make_block_ptr", "advance")
        for each in sources
    )


def boundary_check(site: FaultySite) -> Fix | None:
    rank = len(access_of(site.example).pointer.type.shape)
    if "boundary_check" not in access_call.parameters(site) or not rank:
        return None
    axes = str(tuple(range(rank)))
    values = {"boundary_check": axes}
    # Without a padding, the lanes that are left out hold no defined value.
    if "padding_option" in access_call.parameters(site) and not access_call.argument(
        site, "padding_option"
    ):
        values["padding_option"] = '"zero"'
    edits = tuple(access_call.with_arguments(site, values))
    if not (results := prove(site, edits).results):
        return None
    if "padding_option" in values and padding.paddings(site) & {"lowest", "highest"}:
        site.remark = (
            f"`boundary_check={axes}` fits, but a padding of zero would change the reduction "
            "that the value feeds; add it, and a `where` before the reduction"
        )
        return None
    fix = Fix(f"Add `{', '.join(map('='.join, values.items()))}`", edits)
    return judged(site, fix, writes_reached(site, results), is_meant="padding_option" not in values)
