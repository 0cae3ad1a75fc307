"""A wrapper in a file with no kernels is judged with the kernels that it launches."""

import subprocess

import pytest

from support.advice import report_of, write

JUDGED = ("wrong-result", "changed-result")
KERNEL = """
    @triton.jit
    def double_kernel(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at, at < n)
        tl.store(out + at, {}, at < n)
"""
WRAPPER = """
import torch, triton
from .kernels import double_kernel

def double(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    double_kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), BLOCK=64)
    return out
"""
REFERENCE = "# maskwright: reference double(x) == 2 * x\n"


@pytest.fixture
def package(tmp_path):
    (tmp_path / "doubling").mkdir()
    return tmp_path / "doubling"


def judged(folder, result, more=""):
    (folder / "__init__.py").touch()
    (folder / "ops.py").write_text(WRAPPER + more)
    return report_of(write(folder, KERNEL.format(result)), JUDGED, timeout_s=300)


def test_its_reference_blames_the_store(package):
    (finding,) = judged(package, "value * 3", REFERENCE).findings
    assert finding.code == "wrong-result" and finding.span.path.endswith("kernels.py")
    assert [each.span.path[-6:] for each in finding.related] == ["ops.py"]


def test_its_summary_stands_at_the_kernel(package):
    report = judged(package, "value * 2", REFERENCE)
    (wrapper,) = report.wrappers
    assert (wrapper.name, wrapper.span) == ("double", report.kernels[0].span)
    assert dict(wrapper.calls)["reference"] and not report.findings


def test_it_runs_with_the_committed_kernel(package):
    judged(package, "value * 2")
    for command in ("init", "add .", "-c user.name=a -c user.email=a@b commit -m first"):
        subprocess.run(["git", *command.split()], cwd=package, check=True, capture_output=True)
    assert dict(judged(package, "value + value").wrappers[0].calls)["committed"]
    assert [each.code for each in judged(package, "value * 3").findings] == ["changed-result"]
