"""Checks a script in this process, and applies the fixes that are offered for it."""

import textwrap

from maskwright.driver.stages import check_file
from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings
from maskwright.workspace.edits import automatic_fixes, compatible, edits_of, patched
from maskwright.workspace.text import SourceText

HEADER = "import torch\nimport triton\nimport triton.language as tl\n"
ARROW = "  # => "


def check(path, cache=None):
    settings = Settings(infer=False, test_budget_s=0, analysis_budget_s=60)
    job = Job(str(path.resolve()), str(path.parent.resolve()), settings, advice=False)
    report = check_file(job, cache or Cache(), lambda report: None)
    assert not report.incomplete, report.findings
    return report


def write(folder, source, name="script.py", header=HEADER):
    path = folder / name
    path.write_bytes((header + textwrap.dedent(source)).encode())
    return path


def fixed_text(path, report, unsafe=False):
    edits = edits_of(compatible(automatic_fixes(report.findings, unsafe)))
    return patched(SourceText.read(str(path.resolve())), edits)


def in_rounds(path, report, unsafe=False):
    """The text and the report once no fix is left, as after `--fix`."""
    for number in range(10):
        text = fixed_text(path, report, unsafe)
        if text == SourceText.read(str(path)).text:
            return text, report
        path = write(path.parent, text, f"fixed_{number}.py", header="")
        report = check(path)
    raise AssertionError("the fixes never end")


def fix(folder, source, header=HEADER, unsafe=False):
    """The source after its fixes, which must leave every site safe."""
    path = write(folder, source, header=header)
    report = check(path)
    assert report.findings
    assert all(finding.fixes for finding in report.findings), report.findings
    assert not unsafe or any(finding.fixes[0].unsafe for finding in report.findings)
    text, after = in_rounds(path, report, unsafe)
    assert not after.findings
    assert {site.verdict for site in after.sites} <= {"safe", "unreached"}
    return text.removeprefix(header)


def assert_fixed(folder, source, unsafe=False):
    """A line `old  # => new` must become `new`, and no other line may change."""
    pairs = [line.partition(ARROW) for line in textwrap.dedent(source).splitlines()]
    before = "\n".join(old for old, _, _ in pairs) + "\n"
    after = [old[: len(old) - len(old.lstrip())] + new if new else old for old, _, new in pairs]
    assert fix(folder, before, unsafe=unsafe).splitlines() == after


def last_lines(folder, source):
    """Of each finding of a script for which no fix may be offered."""
    findings = check(write(folder, source)).findings
    assert findings
    assert [fix.title for finding in findings for fix in finding.fixes] == []
    return [finding.message.splitlines()[-1] for finding in findings]
