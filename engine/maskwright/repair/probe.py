"""Finds the IR values of source expressions at a site, by compiling a copy that computes them."""

import ast
import copy
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import positions
from maskwright.ir.nodes import Access, Kernel, Node
from maskwright.ir.ops import Op
from maskwright.model.launch import CompileFailure, Launch
from maskwright.model.results import AnalysedLaunch
from maskwright.repair.proof import Patch
from maskwright.repair.scope import Scope
from maskwright.repair.site import FaultySite
from maskwright.workspace.text import SourceText

# Assigning makes a tensor of a constexpr, and `x | x` leaves an op with the value as its operand.
_PROBE = """\
_probe_{number} = {text}
if hasattr(_probe_{number}, "numel") and _probe_{number}.dtype.is_int():
    _probe_{number} | _probe_{number}
"""
_IF_NUMBER = 'if isinstance({text}, int) or hasattr({text}, "numel"):\n'
_NUMBER = re.compile(r"\b_probe_(\d+)\b")
_RETRIES = 12


@dataclass(eq=False)
class Probed:
    """One access, and the integer and boolean expressions that can be written at it."""

    launch: Launch
    kernel: Kernel
    access: Access
    values: dict[str, Node]  # by source text


def probe(
    site: FaultySite, checked: AnalysedLaunch, expressions: Iterable[str]
) -> dict[int, Probed]:
    """The site's accesses in a launch, by index. Expressions that don't compile are left out."""
    texts = list(dict.fromkeys(expressions))
    for _ in range(_RETRIES):
        source = _with_probes(site, texts)
        try:
            launch = Patch(site.context, site.budget, {source.path: source.text}).lower(
                checked.launch
            )
        except CompileFailure as failure:
            culprit = _NUMBER.search(source.line(failure.place.line))
            culprit = culprit or _NUMBER.search(source.line(failure.place.line + 1))
            if not culprit:
                break
            del texts[int(culprit[1])]
        else:
            return dict(_read(site, launch, source, texts, site.indices[checked]))
    return {}


def _with_probes(site: FaultySite, texts: list[str]) -> SourceText:
    function, call = copy.deepcopy((site.function, site.call))
    function.decorator_list = []
    *outer, statement = Scope(function, call).enclosing
    parent = outer[-1] if outer else function
    blocks = (getattr(parent, part, []) for part in ("body", "orelse"))
    block = next(block for block in blocks if statement in block)
    at = block.index(statement)
    block[at:at] = ast.parse("".join(_probe_code(*each) for each in enumerate(texts))).body
    lines, first = site.source.lines, site.function.lineno - 1
    indent = lines[first][: site.function.col_offset]
    body = textwrap.indent(ast.unparse(function), indent) + "\n"
    text = "".join([*lines[:first], body, *lines[site.function.end_lineno :]])
    return SourceText(site.source.path, text)


def _probe_code(number: int, text: str) -> str:
    code = _PROBE.format(number=number, text=text)
    if text.isidentifier():  # it may hold a string or a function, which cannot be assigned
        return _IF_NUMBER.format(text=text) + textwrap.indent(code, "    ")
    return code


def _read(
    site: FaultySite, launch: Launch, source: SourceText, texts: list[str], indices: list[int]
) -> Iterator[tuple[int, Probed]]:
    kernel, places = kernel_of(launch.ir), positions(launch.ir)
    bodies = [kernel.body, *(loop.body for loop in kernel.loops)]
    marks = []
    for node in (step for body in bodies for step in body if isinstance(step, Node)):
        place = places.get(node.label) if node.op is Op.ORI else None
        if place and site.context.workspace.text(place.path) is site.source:
            line = source.line(place.line)
            if " | _probe_" in line and (number := _NUMBER.search(line)):
                marks.append((node.serial, texts[int(number[1])], node.args[0]))
    marks.sort(key=lambda mark: mark[0])
    previous = 0
    for index in sorted(indices):  # a helper or an unrolled loop repeats the probes
        access = kernel.accesses[index]
        own = {text: node for at, text, node in marks if previous < at < access.node.serial}
        previous = access.node.serial
        yield index, Probed(launch, kernel, access, own)
