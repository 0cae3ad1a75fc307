"""`propose` over time, and the entry points that the advice uses."""

import pytest

from maskwright import capture, fixes
from maskwright.fixes import api
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import reachable
from maskwright.job import Job
from maskwright.memo import Memo
from maskwright.pipeline.run import Run
from maskwright.source.opening import open_file
from support.fixes import check, write

KERNEL = """
@triton.jit
def kernel(y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, 1.0)
def call(size, n):
    kernel[(2,)](torch.ones(size), n, 32)
"""


@pytest.fixture
def loaded(tmp_path):
    path = str(write(tmp_path, KERNEL).resolve())
    job, memo = Job(path, str(tmp_path)), Memo()
    run = Run(job, memo, open_file(path))
    with capture.capturing(run, job, memo) as session:
        yield run, session.load(path, as_main=False).call


def test_a_later_launch_withdraws_a_fix(loaded):
    run, call = loaded
    call(50, 50)
    fixes.propose(run)
    assert [fix.title for each in run.fixes.values() for fix in each] == ["Add `mask=i < n`"]
    call(64, 3)
    fixes.propose(run)
    assert run.fixes == {}


def test_a_fault_in_a_launch_outside_the_run(loaded):
    run, call = loaded
    call(64, 64)
    with run.launches_from("script", hold=True) as batch:
        call(50, 50)
    [span] = run.tallies
    assert [fix.title for fix in fixes.for_launch(run, batch.checked[0], span)] == [
        "Add `mask=i < n`"
    ]
    assert fixes.for_launch(run, run.checked[0], span) == ()


@pytest.mark.parametrize("op", ["muli", "addi"])
def test_widening_an_operation_that_does_not_wrap_yet(loaded, op):
    run, call = loaded
    call(64, 64)
    [checked] = run.checked
    pointer = kernel_of(checked.launch.ir).accesses[0].pointer
    [node] = [each for each in reachable([pointer]) if each.op == op]
    fix = fixes.widening(run, checked, node.label)
    assert fix.title == "Widen `tl.program_id(0)` to int64"


def test_nothing_is_offered_or_remembered_when_time_runs_out(tmp_path, monkeypatch):
    path, memo = write(tmp_path, KERNEL + "call(50, 50)\n"), Memo()
    with monkeypatch.context() as patches:
        patches.setattr(api, "BUDGET_S", 0)
        assert check(path, memo).findings[0].fixes == ()
    found = check(path, memo).findings[0].fixes
    assert found
    monkeypatch.setattr(api, "BUDGET_S", 0)
    assert check(path, memo).findings[0].fixes == found
