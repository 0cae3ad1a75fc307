"""Checks a snippet in this process. `# expect: code` marks each line that must get a finding."""

import logging
import re
import textwrap

from maskwright.driver.stages import check_file
from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings
from maskwright.rules.rule import RuleStage, all_rules

IMPORTS = """\
import torch
import triton
import triton.language as tl


def floats(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="cuda")

"""
CODES = tuple(dict.fromkeys(each.code for each in all_rules() if each.stage > RuleStage.LIVE))


class _Failures(logging.Handler):
    def __init__(self):
        super().__init__()
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record))


def write(folder, text):
    path = folder.resolve() / "kernels.py"
    path.write_text(IMPORTS + textwrap.dedent(text))
    return path


def report_of(path, codes=CODES, cache=None, fixes=False, may_fail=False, **settings):
    ignore = tuple(code for code in CODES if code not in codes)
    chosen = {"analysis_budget_s": 100, "test_budget_s": 0, "ignore": ignore, "enable": codes}
    job = Job(str(path), str(path.parent), Settings(**chosen | settings), fixes=fixes)
    failures = _Failures()
    logging.getLogger("maskwright").addHandler(failures)
    try:
        report = check_file(job, cache or Cache(), lambda early: None)
    finally:
        logging.getLogger("maskwright").removeHandler(failures)
    assert may_fail or not failures.seen, failures.seen
    return report


def checked(folder, code, text, **options):
    """The report with one check on, once its findings are seen to be just the marked ones."""
    path = write(folder, text)
    report = report_of(path, (code,), **options)
    lines = enumerate(path.read_text().splitlines(), 1)
    marks = [(n, mark[1]) for n, line in lines if (mark := re.search(r"# expect: (\S+)", line))]
    assert [(f.span.line, f.code) for f in report.findings] == marks, report.findings
    assert any(kernel.launches for kernel in report.kernels)
    return report


def quiet(text):
    return re.sub(r" *# expect: \S+", "", text)


def headline(report):
    return report.findings[0].message.splitlines()[0]


def notes(report):
    return [note.text for note in report.notes]


def fixed(path, finding):
    """The file after the finding's first fix."""
    lines = path.read_text().splitlines(keepends=True)
    for edit in sorted(finding.fixes[0].edits, key=lambda each: each.span, reverse=True):
        span = edit.span
        before, after = lines[span.line - 1], lines[span.end_line - 1]
        changed = before[: span.column - 1] + edit.text + after[span.end_column - 1 :]
        lines[span.line - 1 : span.end_line] = [changed]
    path.write_text("".join(lines))
    return path
