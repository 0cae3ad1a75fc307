"""The value that leaves a reduction unchanged."""

from typing import Literal

from maskwright.ir.nodes import Combiner, Node
from maskwright.ir.ops import Op

Identity = Literal["zero", "one", "lowest", "highest", "all bits"]

MAXIMA = {Op.MAXNUMF, Op.MAXIMUMF, Op.MAXSI, Op.MAXUI}
MINIMA = {Op.MINNUMF, Op.MINIMUMF, Op.MINSI, Op.MINUI}
IDENTITIES: dict[Op, Identity] = {
    **dict.fromkeys((Op.ADDF, Op.ADDI, Op.ORI, Op.XORI), "zero"),
    **dict.fromkeys((Op.MULF, Op.MULI), "one"),
    **dict.fromkeys(MAXIMA, "lowest"),
    **dict.fromkeys(MINIMA, "highest"),
    Op.ANDI: "all bits",
}


def identity_of(combiner: Combiner) -> Identity | None:
    if len(combiner.results) == 1:
        return IDENTITIES.get(combiner.results[0].op)
    # An arg-max or arg-min, which compares the values and selects.
    steps = (step for step in combiner.body if isinstance(step, Node))
    on_values = (step for step in steps if combiner.parameters[0] in step.args)
    tests = {step.attr[1:] for step in on_values if step.op in (Op.CMPF, Op.CMPI)}
    return "lowest" if "gt" in tests else "highest" if "lt" in tests else None
