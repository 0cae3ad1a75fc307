"""The whole programs on the codes' pages get their code, and are quiet once corrected."""

import re

import pytest

from maskwright.rules.rule import by_code, page_of
from support.advice import CODES, report_of


def blocks(code, language):
    return re.findall(rf"```{language}\n(.*?)```", page_of(code).read_text(), re.DOTALL)


def corrected(program, diff):
    for hunk in diff.split("\n\n"):
        old, new = (
            "".join(f"{line[1:]}\n" for line in hunk.splitlines() if line[0] != other)
            for other in "+-"
        )
        assert program.count(old) == 1
        program = program.replace(old, new)
    return program


@pytest.mark.parametrize("code", [code for code in by_code() if blocks(code, "diff")])
def test_example_and_its_correction(tmp_path, code):
    (program,), (diff,) = blocks(code, "python"), blocks(code, "diff")

    def found(name, text):
        (path := tmp_path.resolve() / name).write_text(text)
        report = report_of(path, CODES)
        assert report.sites
        return {f.code for f in report.findings if f.severity != "hint" or f.code == code}

    assert found("faulty.py", program) == {code}
    assert not found("corrected.py", corrected(program, diff))
