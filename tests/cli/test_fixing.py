import os
import stat
import subprocess
from dataclasses import replace

import pytest

from maskwright.cli.fixing import Fixer
from maskwright.model.reasons import Why
from maskwright.model.report import Edit, Finding, Fix, Report, Span
from maskwright.workspace.text import SourceText
from support.front import write


def report_on(path, *fixes, severity="error"):
    """Each fix is a list of (line, column, end column, text)."""
    findings = []
    for fix in fixes:
        edits = tuple(Edit(Span(str(path), n, a, n, b), text) for n, a, b, text in fix)
        findings.append(Finding(edits[0].span, "code", severity, "", fixes=(Fix("fix", edits),)))
    digests = {str(path): SourceText.read(str(path)).digest}
    return Report(str(path), findings=tuple(findings), digests=digests)


def fix(report):
    fixer = Fixer({report.path})
    fixer.write([report])
    return fixer


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"#\r\na = 1\r\n", b"#\r\nb = 2\r\na = 1\r\n"),
        (b"\xef\xbb\xbf#\na = 1", b"\xef\xbb\xbf#\nb = 2\na = 1"),
        (b"# coding: latin-1\n\xe9 = 1\n", b"# coding: latin-1\nb = 2\n\xe9 = 1\n"),
        (b"#\x0c\na = 1\r\n", b"#\x0c\nb = 2\r\na = 1\r\n"),
    ],
)
def test_the_patch_and_the_fix_both_keep_every_other_byte(tmp_path, monkeypatch, before, after):
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path, "a b.py", before)
    report = report_on(path, [(2, 1, 1, "b = 2\n")])
    patch = Fixer({str(path)}).diff([report])
    assert path.read_bytes() == before
    subprocess.run(["git", "apply", "-"], input=patch, check=True, capture_output=True)
    assert path.read_bytes() == after
    path.write_bytes(before)
    fix(report)
    assert path.read_bytes() == after


def test_the_mode_and_links_survive(tmp_path):
    path = write(tmp_path, "k.py", "a = 1\n")
    path.chmod(0o750)
    (tmp_path / "soft.py").symlink_to(path)
    fix(report_on(path, [(1, 5, 6, "2")]))
    assert (tmp_path / "soft.py").read_text() == "a = 2\n"
    os.link(path, tmp_path / "hard.py")
    fix(report_on(path, [(1, 5, 6, "3")]))
    assert (tmp_path / "hard.py").read_text() == "a = 3\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o750
    assert sorted(os.listdir(tmp_path)) == ["hard.py", "k.py", "soft.py"]


def test_shared_edits_are_made_once_and_overlapping_ones_wait(tmp_path):
    path = write(tmp_path, "k.py", "abcdef\n")
    shared = (1, 1, 1, "_")
    fixer = fix(
        report_on(path, [shared, (1, 2, 4, "X")], [shared, (1, 6, 7, "Y")], [(1, 3, 5, "Z")])
    )
    assert (path.read_text(), fixer.applied) == ("_aXdeY\n", 2)


def test_changed_text_is_left_alone(tmp_path):
    path = write(tmp_path, "k.py", "a = 1\n")
    report = report_on(path, [(1, 5, 6, "2")])
    path.write_text("a = 10\n")
    assert "changed during the check" in next(iter(fix(report).problems))
    assert path.read_text() == "a = 10\n"


def test_hints_read_only_files_and_files_not_named_are_left_alone(tmp_path):
    path = write(tmp_path, "k.py", "a = 1\n")
    edit = [(1, 5, 6, "2")]
    assert fix(report_on(path, edit, severity="hint")).applied == 0
    assert Fixer(allowed=set()).write([report_on(path, edit)]) == set()
    path.chmod(0o444)
    assert fix(report_on(path, edit)).failed
    assert path.read_text() == "a = 1\n"


def test_a_failed_write_loses_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    path = write(tmp_path, "k.py", "a = 1\n")
    assert "No space left" in next(iter(fix(report_on(path, [(1, 5, 6, "2")])).problems))
    assert (path.read_text(), os.listdir(tmp_path)) == ("a = 1\n", ["k.py"])


def test_an_unsafe_fix_is_applied_only_on_request(tmp_path):
    path = write(tmp_path, "k.py", "a = 1\n")
    report = report_on(path, [(1, 5, 6, "2")])
    [finding] = report.findings
    risky = replace(finding.fixes[0], unsafe=Why.MADE_UP_CALL())
    report = replace(report, findings=(replace(finding, fixes=(risky,)),))
    assert not Fixer({report.path}).write([report])
    assert Fixer({report.path}, unsafe=True).write([report])
    assert path.read_text() == "a = 2\n"
