"""The vector widths and conversions that are read from TTGIR are those of the compiled code."""

import re

import pytest
import triton
from triton.backends.compiler import GPUTarget

from maskwright.analysis.hardware.ttgir import compiled_accesses
from maskwright.driver.linter import Linter
from support.advice import report_of, write

TEMPLATE = """
    @triton.jit
    def kernel(x, y, picks, round_size, odd_size):
        start = tl.program_id(0) * 1024
        at = start + tl.arange(0, 1024)
        rows, cols = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
        {}

    x, y = floats(1 << 16, dtype=torch.float16), floats(1 << 16, dtype=torch.float16)
    kernel[(2,)](x, y, torch.zeros(2048, dtype=torch.int32, device="cuda"), 2048, 2001)
"""
BODIES = [
    "tl.store(y + at, tl.load(x + at, at < round_size), at < odd_size)",
    "tl.store(y + at + 2, tl.load(x + at + odd_size))",
    "tl.store(y + at, tl.load(x + at % round_size, at <= round_size))",
    "tl.store(y + at, tl.load(x + at // 4 * 8 + at % 4))",
    "tl.store(y + at, tl.load(x + tl.multiple_of(tl.load(picks), 4) + at))",
    "tl.store(y + at, tl.load(x + tl.max_contiguous(tl.multiple_of(at % odd_size, 8), 8)))",
    "tl.store(y + at, tl.load(x + tl.load(picks + at // 64) * 64 + at % 64))",
    "tl.store(y + rows * 64 + cols, tl.load(x + rows * odd_size + cols, rows < 9), cols < 36)",
    "tl.store(y + cols * 16 + rows, tl.load(x + rows * round_size + cols))",
    "tl.store(y + at, tl.load(x + tl.where(start > 0, at, at + 4)))",
    "for k in range(0, odd_size, 2): tl.store(y + at, tl.load(x + k + at))",
    "for k in range(odd_size): tl.store(y + at, tl.load(x + at)); x += 4",
    "step = 1\n        for k in range(odd_size):"
    " tl.store(y + at, tl.load(x + at * step)); step = step",
]
_INSTRUCTION = re.compile(r"\b(ld|st)\.global(?:\.v(\d))?\.b(\d+)")


@pytest.mark.parametrize("body", BODIES)
def test_widths_and_shared_memory(tmp_path, monkeypatch, body):
    launches = []
    monkeypatch.setattr(
        Linter,
        "advise",
        lambda self: launches.extend(c.launch for c in self._state.results.launches),
    )
    report = report_of(write(tmp_path, TEMPLATE.format(body)))
    ttgir = launches[0].compiler.assembly("ttgir")["ttgir"]
    compiled = compiled_accesses(launches[0], ttgir)
    load, store = (compiled[index] for index in sorted(compiled)[-2:])

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.ttgir").write_text(ttgir)
    binary = triton.compile(str(tmp_path / "kernel.ttgir"), target=GPUTarget("cuda", 90, 32))
    instructions = _INSTRUCTION.findall(binary.asm["ptx"])
    elements = {op: int(count or 1) * int(bits) // 16 for op, count, bits in instructions}

    assert not report.findings
    assert {"ld": load.vector, "st": store.vector} == elements
    assert bool(load.conversion or store.conversion) <= bool(binary.metadata.shared)
