import time

import pytest

from maskwright.launches.testing.choosing import CaseGroup, Chooser
from maskwright.launches.testing.ranking import Candidate, candidates
from maskwright.model.job import Job
from maskwright.workspace.files import Workspace
from support.sources import GAIN, PICK, SCALE, Project, findings, sources, verdicts

LAYER = """
    from .gain import Gain as Function

    class Layer(torch.nn.Module):
        def forward(self, x):
            return Function.apply(x, torch.ones(x.shape[1], device=x.device))
"""
TEST = """
    import pytest
    from checks import assert_alike
    from pack import Layer

    @pytest.fixture
    def rows():
        return 3

    @pytest.mark.parametrize("cols", [4096, 20, 64])
    def test_layer(rows, cols):
        x = torch.randn(rows, cols, device="cuda", requires_grad=True)
        y = Layer()(x)
        assert y.shape == "never"
        assert_alike(x, y)
        y.backward(torch.ones_like(y))

    def test_something_else():
        pass
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("src/pack/__init__.py", "from pack.layer import Layer", imports=False)
    project.write("src/pack/gain.py", GAIN)
    project.write("src/pack/layer.py", LAYER)
    project.write("suite/checks.py", "def assert_alike(a, b):\n    raise AssertionError")
    project.write("suite/test_layer.py", TEST)
    return project


def ran_pytest(project):
    return any(activity.startswith("running") for activity in project.activities)


def test_tests_elsewhere_reach_backward_past_their_comparisons(project):
    before = set(project.root.rglob("*"))
    report = project.check("src/pack/gain.py", infer=False)
    assert sources(report) == {"gain_forward": "test", "gain_backward": "test"}
    assert "suite/test_layer.py::test_layer[20]" in report.kernels[0].calls[0]
    assert set(project.root.rglob("*")) == before


def test_later_saves_replay_without_pytest_and_faults_are_errors(project):
    project.check("src/pack/gain.py")
    project.edit("src/pack/gain.py", "dy + row + at, mask=at < cols", "dy + row + at")
    report = project.check("src/pack/gain.py")
    assert findings(report) == [("out-of-bounds", "error")]
    assert not ran_pytest(project)


def test_an_edited_grid_takes_effect(project):
    project.check("src/pack/gain.py")
    project.edit("src/pack/gain.py", "gain_forward[(rows,)]", "gain_forward[(rows + 1,)]")
    assert set(findings(project.check("src/pack/gain.py"))) == {("out-of-bounds", "error")}


def test_kept_calls_go_when_a_caller_changes(project):
    project.edit("src/pack/layer.py", "x.shape[1]", "x.shape[1] - 1")
    assert findings(project.check("src/pack/gain.py")) == [("out-of-bounds", "error")]
    project.edit("src/pack/layer.py", "x.shape[1] - 1", "x.shape[1]")
    report = project.check("src/pack/gain.py")
    assert (findings(report), set(sources(report).values())) == ([], {"test"})


def test_guesses_give_way_to_tests_so_that_the_first_check_equals_the_next(project):
    first, second = (project.check("src/pack/gain.py") for _ in range(2))
    assert set(first.sites) == set(second.sites)
    assert all("test_layer" in call for call in first.kernels[0].calls)


def test_where_nobody_waits_only_what_tests_leave_is_inferred(project):
    project.write("src/pack/gain.py", GAIN, SCALE)
    report = project.check("src/pack/gain.py", prompt=False)
    assert list(sources(report).values()) == ["test", "test", "inferred"]
    assert "inferring a call of Gain.apply" not in project.activities


def test_a_check_from_nothing_runs_the_tests_again(project):
    def runs_tests():
        project.check("src/pack/gain.py")
        return any("test_layer" in each and "running" in each for each in project.activities)

    assert (runs_tests(), runs_tests()) == (True, False)
    project.results.since = time.time()
    assert runs_tests()


def test_a_damaged_cache_is_made_again(project):
    project.check("src/pack/gain.py")
    (file,) = project.cache.rglob("*.json")
    file.write_text("{")
    assert set(sources(project.check("src/pack/gain.py")).values()) == {"test"}


def test_tests_run_again_once_what_broke_them_is_mended(project):
    project.edit("suite/checks.py", "def ", "1 / 0\ndef ")
    assert set(sources(project.check("src/pack/gain.py")).values()) == {"inferred"}
    project.edit("suite/checks.py", "1 / 0", "")
    assert set(sources(project.check("src/pack/gain.py")).values()) == {"test"}


def test_a_budget_of_zero_runs_no_test(project):
    assert set(sources(project.check("src/pack/gain.py", test_budget_s=0)).values()) == {"inferred"}


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("raise ValueError('no data')", "no data"),
        ("import ctypes; ctypes.CDLL(None)._exit(3)", "the tests crashed"),
        ("while True: pass", "ran out of time"),
    ],
)
def test_tests_that_cannot_run_leave_a_reason(project, statement, reason):
    project.edit("suite/test_layer.py", "import pytest", f"import pytest\n{statement}")
    budget_s = 1 if "while" in statement else 60
    report = project.check("src/pack/gain.py", infer=False, test_budget_s=budget_s)
    assert reason in str(report.kernels[0].reason)
    assert findings(report) == []


def test_tests_in_the_file_itself_with_their_real_indices(tmp_path):
    project = Project(tmp_path)
    test = """
        def test_pick():
            pick(torch.randn(4, 6, device="cuda"), torch.tensor([1, 4], device="cuda"))
    """
    project.write("ops.py", PICK, test)
    assert findings(project.check("ops.py")) == [("out-of-bounds", "error")]
    project.edit("ops.py", "[1, 4]", "[1, 3]")
    report = project.check("ops.py")
    assert (sources(report), verdicts(report)) == ({"pick_kernel": "test"}, {"safe"})


def test_a_test_that_launches_the_kernel_itself(tmp_path):
    project = Project(tmp_path)
    project.write("ops.py", SCALE.partition("    def scale(")[0])
    test = """
        from ops import scale_kernel

        def test_bare():
            x = torch.ones(10, device="cuda")
            scale_kernel[lambda meta: (64 // meta["BLOCK"],)](x, x, 11, 1.0, BLOCK=16)
    """
    project.write("test_ops.py", test)
    assert verdicts(project.check("ops.py")) == {"out-of-bounds"}


def test_ranking_follows_names_and_not_packages(project):
    project.write("src/pack/other.py", "class Gain: ...")
    project.write("suite/test_other.py", "from pack.other import Gain\ndef test_it(): Gain()")
    project.write("suite/test_gain.py", "from pack.gain import Gain\ndef test_it(): Gain.apply()")
    found = candidates(
        Workspace().index,
        str(project.root / "src/pack/gain.py"),
        str(project.root),
        {"gain_forward"},
    )
    assert [(each.path.rpartition("/")[2], each.name) for each in found] == [
        ("test_gain.py", "test_it"),
        ("test_layer.py", "test_layer"),
    ]


def test_a_varied_few_parametrisations_run_small_ones_first():
    grid = [{"n": n, "bias": b} for n in (4096, 1024, 100, 64, 512) for b in (False, True)]
    family = CaseGroup(Candidate("test.py", "test", frozenset("k"), 1), [(p, p) for p in grid])
    chooser, ran = Chooser({"k"}), []
    for _, case in chooser.schedule([family]):
        ran.append(case)
        chooser.saw({("k", f"bias {case['bias']}"), ("k", f"ragged {case['n'] % 16 > 0}")})
    assert ran[:2] == [{"n": 64, "bias": False}, {"n": 100, "bias": True}]
    assert len(ran) == 4


def test_a_function_that_its_package_exports_under_another_name_is_followed(tmp_path):
    project = Project(tmp_path)
    project.write("pack/__init__.py", "from .ops import scale as stretch", imports=False)
    path = project.write("pack/ops.py", SCALE)
    project.write("test_api.py", "import pack\ndef test_it():\n    pack.stretch(torch.ones(3))")
    found = candidates(Workspace().index, str(path), str(project.root), {"scale_kernel"})
    assert [each.name for each in found] == ["test_it"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("suite/conftest.py", "def pytest_xdist_auto_num_workers(config):\n    return 2"),
        ("pytest.ini", "[pytest]\nstrict_config = true\ntimeout = 5\naddopts = -n 4"),
    ],
)
def test_what_absent_plugins_would_read_does_not_cost_the_tests(project, name, text):
    project.write(name, text, imports=False)
    assert set(sources(project.check("src/pack/gain.py", infer=False)).values()) == {"test"}


def test_a_test_named_after_an_outer_folder_is_found_behind_a_module_that_exports(tmp_path):
    project = Project(tmp_path)
    path = project.write("pack/gain/gpu/kernels.py", GAIN)
    project.write("pack/gain/layer.py", LAYER.replace(".gain", ".gpu.kernels"))
    project.write("pack/old.py", "from pack.gain.layer import Layer\n__all__ = ['Layer']")
    project.write("tests/test_gain.py", "from pack.old import Layer\ndef test_it():\n    Layer()")
    nearer = "from pack.gain.gpu.kernels import Gain\ndef test_it():\n    Gain()"
    project.write("tests/test_cache.py", nearer)
    root = str(project.root)
    found = candidates(Workspace.of(Job(str(path), root)).index, str(path), root, {"gain_forward"})
    assert [each.path.rpartition("/")[2] for each in found] == ["test_gain.py", "test_cache.py"]


def test_each_mode_that_a_kernel_tests_for_is_kept(tmp_path):
    project = Project(tmp_path)
    kernel = """
        @triton.jit
        def pack_kernel(x, BITS: tl.constexpr):
            if BITS == 4:
                tl.store(x + 1, 0)
            elif BITS == 8:
                tl.store(x, 0)

        def pack(x, bits):
            pack_kernel[(1,)](x, bits)
    """
    project.write("ops.py", kernel)
    test = "def test_{0}():\n    pack(torch.ones(1).cuda(), {0})\n"
    project.write("test_ops.py", "from ops import pack\n", test.format(8), test.format(4))
    assert findings(project.check("ops.py", infer=False)) == [("out-of-bounds", "error")]
