"""Fixes as launches come in, and the entry points that rules use."""

import pytest

from maskwright.driver import linter
from maskwright.driver.opening import open_file
from maskwright.driver.state import CheckState
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import reachable
from maskwright.ir.ops import Op
from maskwright.launches.collector import Collector
from maskwright.model.budget import Budget
from maskwright.model.cache import Cache
from maskwright.model.job import Job
from maskwright.model.results import Attempt
from maskwright.repair import propose
from maskwright.repair.site import RepairContext
from maskwright.runtime.capture.session import capturing
from maskwright.workspace.files import Workspace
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
    job, cache, workspace = Job(path, str(tmp_path)), Cache(), Workspace()
    state = CheckState(job, cache, workspace, open_file(path, workspace))
    with capturing(Collector(state, Attempt("script")), job, cache) as session:
        yield state, session, session.load(path, as_main=False).call


def context_of(state):
    return RepairContext(state.job, state.cache, state.workspace, state.results)


def test_a_later_launch_withdraws_a_fix(loaded):
    state, _, call = loaded
    runner = linter.Linter(state, None)

    def titles():
        runner.prove_fixes()
        return [[fix.title for fix in each.fixes] for each in runner.live_findings(state.results)]

    call(50, 50)
    assert titles() == [["Add `mask=i < n`"]]
    call(64, 3)
    assert titles() == [[]]


def test_a_fault_in_a_launch_that_does_not_count(loaded):
    state, session, call = loaded
    call(64, 64)
    with session.listening(Collector(state, held := Attempt("script"), hold=True)):
        call(50, 50)
    [span], [known] = state.results.sites, state.results.launches
    remedy = propose.remedy_at(context_of(state), span, Budget(60), held.checked[0])
    assert [fix.title for fix in remedy.fixes] == ["Add `mask=i < n`"]
    assert propose.remedy_at(context_of(state), span, Budget(60), known).fixes == ()


@pytest.mark.parametrize("op", [Op.MULI, Op.ADDI])
def test_widening_an_operation_that_does_not_wrap_yet(loaded, op):
    state, _, call = loaded
    call(64, 64)
    [checked] = state.results.launches
    pointer = kernel_of(checked.launch.ir).accesses[0].pointer
    [node] = [each for each in reachable([pointer]) if each.op == op]
    fix = propose.widening(context_of(state), checked, [node.label])
    assert fix.title == "Widen `tl.program_id(0)` to int64"


def test_nothing_is_offered_or_remembered_when_time_runs_out(tmp_path, monkeypatch):
    path, cache = write(tmp_path, KERNEL + "call(50, 50)\n"), Cache()
    with monkeypatch.context() as patches:
        patches.setattr(linter, "BUDGET_S", 0)
        assert check(path, cache).findings[0].fixes == ()
    found = check(path, cache).findings[0].fixes
    assert found
    monkeypatch.setattr(linter, "BUDGET_S", 0)
    assert check(path, cache).findings[0].fixes == found
