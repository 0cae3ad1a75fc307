"""One real run, in Triton's interpreter, replayed against edited code."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from maskwright.recording import record_command
from support.sources import GAIN, PICK, SCALE, Project, findings, sources, verdicts

PROGRAM = """
    import sys
    from ops import Gain, pick, scale

    table = torch.full((50, 6), 1234.5)
    print(pick(table[10:], torch.tensor([39, 0, 7])).sum().item())
    for step in range(40):
        scale(torch.ones(100))
    x = torch.ones(3, 5, requires_grad=True)
    Gain.apply(x, torch.ones(5)).backward(torch.ones(3, 5))
    print(x.grad.sum().item())
    sys.exit(7)
"""
FILE = ".maskwright/recordings/ops.py.json"


def record(project, *command):
    start = "import sys; from maskwright.recording import *; sys.exit(record_command(sys.argv[1:]))"
    return subprocess.run(
        [sys.executable, "-c", start, sys.executable, *command],
        cwd=project.root,
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("server"))
    project.write("ops.py", SCALE, GAIN, PICK)
    project.write("train.py", PROGRAM)
    return project, record(project, "train.py", "--token=secret")


@pytest.fixture
def project(recorded, tmp_path):
    """A copy in another place, as on a laptop."""
    copy = Project(tmp_path)
    shutil.copytree(recorded[0].root, copy.root, dirs_exist_ok=True)
    return copy


def test_the_results_and_the_exit_status_are_the_commands(recorded):
    _, run = recorded
    assert (run.stdout, run.returncode) == ("22221.0\n15.0\n", 7)
    assert "recorded 4 kernels of 1 file" in run.stderr


def test_it_is_small_and_holds_no_floats_or_secrets(project):
    text = (project.root / FILE).read_text()
    assert len(json.loads(text)["entries"]) == 3
    assert len(json.loads(text)["data"]) == 1
    assert "secret" not in text
    assert [path.name for path in (project.root / FILE).parent.iterdir()] == ["ops.py.json"]


def test_every_kernel_replays(project):
    report = project.check("ops.py")
    assert set(sources(report).values()) == {"recorded"}
    assert (findings(report), verdicts(report)) == ([], {"safe"})
    assert "pick(table=f32[40, 6], rows=i64([39, 0, 7]))" in report.kernels[3].example.edits[0].text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("row * width", "(row + 1) * width"),
        ("dy + row + at, mask=at < cols", "dy + row + at"),
        ("pick_kernel[(len(rows),)]", "pick_kernel[(len(rows) + 1,)]"),
    ],
    ids=["indices", "backward", "grid"],
)
def test_a_planted_bug_is_an_error(project, old, new):
    project.edit("ops.py", old, new)
    assert ("out-of-bounds", "error") in findings(project.check("ops.py"))


def test_the_storage_around_a_view_is_kept(project):
    project.edit("ops.py", "row * width", "(row - 1) * width")
    assert findings(project.check("ops.py")) == [("out-of-bounds", "warning")]


def test_edits_to_both_signatures_still_replay(project):
    project.edit("ops.py", "(src, dst, n,", "(spare, src, dst, n,")
    project.edit("ops.py", "](x, y, x.numel()", "](0, x, y, x.numel()")
    project.edit(
        "ops.py", "def scale(x, factor=2.0):", "def scale(z, new=1, factor=2.0):\n    x = z"
    )
    report = project.check("ops.py")
    assert (findings(report), sources(report)["scale_kernel"]) == ([], "recorded")


def test_the_launch_stands_in_where_unchanged_code_cannot_be_called(project):
    project.edit(
        "ops.py",
        "def pick(",
        "def needs_a_cluster(x): raise OSError\nscale = needs_a_cluster\ndef pick(",
    )
    report = project.check("ops.py")
    assert (findings(report), sources(report)["scale_kernel"]) == ([], "recorded")


def test_a_stale_call_is_named_and_the_others_replay(project):
    project.edit("ops.py", "def scale(x, ", "def scale(x, shift: float, ")
    report = project.check("ops.py")
    assert findings(report) == [("stale-recording", "warning")]
    assert "new parameter `shift`" in report.findings[0].message
    assert (sources(report)["scale_kernel"], sources(report)["pick_kernel"]) == (
        "inferred",
        "recorded",
    )


def test_a_damaged_recording_is_named(project):
    project.edit(FILE, "[100]", "[101]")
    report = project.check("ops.py")
    assert findings(report) == [("damaged-recording", "warning")]
    assert FILE in report.findings[0].message
    assert set(sources(report).values()) == {"inferred"}


def test_a_crash_in_the_main_script_still_leaves_its_launches(tmp_path):
    project = Project(tmp_path)
    crash = "scale(torch.ones(70))\nimport os; os.kill(os.getpid(), 9)\n"
    project.write("ops.py", SCALE, crash)
    assert record(project, "ops.py").returncode == 137
    project.edit("ops.py", crash, "")
    assert project.check("ops.py").kernels[0].calls[0].startswith("scale(x=f32[70])")


def test_commands_that_are_missing_or_launch_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert record_command([str(tmp_path / "missing")]) == 2
    assert "cannot run" in capfd.readouterr().err
    assert record_command([sys.executable, "-c", "pass"]) == 0
    assert "launched no Triton kernel" in capfd.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_the_projects_own_sitecustomize_still_runs(tmp_path, monkeypatch, capfd):
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    record_command([sys.executable, "-c", "pass"])
    assert capfd.readouterr().out == "customised\n"


def test_the_recorder_needs_none_of_the_other_dependencies():
    others = "{'z3', 'pygls', 'cattrs'}"
    code = f"import sys, maskwright.recording.inside; print({others} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
