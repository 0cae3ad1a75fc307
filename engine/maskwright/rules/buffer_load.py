"""`buffer-load`: on AMD, a load whose offsets fit 32 bits does not become a buffer load."""

from collections.abc import Iterator

from maskwright.display.phrases import byte_size
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Node, reachable
from maskwright.ir.ops import Op
from maskwright.model.launch import View
from maskwright.rules.context import Context
from maskwright.rules.rule import RuleStage, Violation, rule

_REACH = 1 << 31  # bytes


@rule("buffer-load", "hint", stage=RuleStage.COMPILED)
def check(context: Context) -> Iterator[Violation]:
    target = context.job.settings.target
    for checked, accesses in context.compiled.items() if target.startswith("gfx") else ():
        for index, access in accesses.items():
            facts, span = checked.facts.accesses[index], context.site(checked, index)
            if facts.kind != "load" or not facts.tile or access.is_buffer_op:
                continue
            visits = context.results.sites[span].visits
            fits = all(t.low >= 0 and t.high < _REACH for v in visits for t in v.access.touched)
            if fits and facts.verdict == "safe" and len(facts.touched) == 1:
                view = checked.launch.views[facts.touched[0].view]
                pointer = kernel_of(checked.launch.ir).accesses[index].pointer
                message = (
                    f"the offsets fit 32 bits, but the compiler emits no buffer load for {target}\n"
                    + _reason(view, pointer)
                )
                yield Violation(span, message, context.launched(checked))


def _reason(view: View, pointer: Node) -> str:
    offsets = [n.args[1].type for n in reachable([pointer]) if n.op is Op.ADDPTR]
    if any(offset.shape and offset.bits > 32 for offset in offsets):
        return "the tile's offsets are 64-bit: add the wide part to the pointer as a scalar first"
    if view.buffer.nbytes >= _REACH:
        return (
            f"the storage of `{view.name}` is {byte_size(view.buffer.nbytes)}, so the compiler "
            "must prove that offsets are not negative and small: `tl.assume` can tell it"
        )
    return "the compiler did not see the address as one scalar pointer plus 32-bit offsets"
