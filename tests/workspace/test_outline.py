"""Kernels and accesses, as read from the text alone."""

import pytest

from maskwright.driver.opening import open_file
from maskwright.model.report import Report
from maskwright.workspace.outline import Outline
from maskwright.workspace.text import SourceText


def outline(text):
    return Outline(SourceText("k.py", text))


@pytest.mark.parametrize(
    "text",
    [
        "import triton, triton.language as L\n@triton.jit\ndef k(p):\n    L.load(p)",
        "from triton import jit as j\nfrom triton.language import load as l\n@j()\ndef k(p): l(p)",
        "import triton.language as tl\nfrom mine import tuned\n@tuned\ndef k(p): tl.load(p)",
        "import triton\nclass A:\n  if 1:\n    @triton.jit\n    def k(d): d.load([0])",
    ],
)
def test_kernels_are_found_under_any_spelling(text):
    [kernel] = outline(text).functions
    assert (kernel.name, [access.op for access in kernel.accesses]) == ("k", ["load"])


def test_host_code_holds_no_kernel():
    text = "import triton, torch, numba\n@numba.jit\ndef f(p):\n    torch.load(p)\n"
    assert not outline(text).functions


def test_a_function_that_only_kernels_call_is_a_helper():
    found = outline("import triton\n@triton.jit\ndef h(): pass\n@triton.jit\ndef k(): h()\n")
    assert [helper.name for helper in found.helpers] == ["h"]


def test_a_function_that_only_computes_a_value_is_a_helper():
    found = outline("import triton\n@triton.jit\ndef twice(x): return 2 * x\n")
    assert [helper.name for helper in found.helpers] == ["twice"]


def test_columns_count_characters_and_a_form_feed_ends_no_line():
    [kernel] = outline("import triton\r\n\f\r\n@triton.jit\r\ndef k(p): 'é🙂'; p.load(0)").functions
    span = kernel.accesses[0].span
    assert (span.line, span.column, span.end_column) == (4, 17, 26)


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        (b"import triton\ndef k(:\n", 2, "syntax"),
        (b"import triton\n\n# caf\xe9\n", 3, "UTF-8"),
        (b"# coding: nonsense\nimport triton\n", 1, "nonsense"),
        (b"import triton\n\0", 1, "null bytes"),
    ],
)
def test_a_file_that_python_rejects_gets_one_finding(tmp_path, data, line, words):
    (tmp_path / "k.py").write_bytes(data)
    report = open_file(str(tmp_path / "k.py"))
    [finding] = report.findings
    assert report.incomplete and finding.code == "syntax-error" and words in finding.message
    assert finding.span.line == line


def test_a_file_with_no_kernel_has_nothing_to_run(tmp_path):
    (tmp_path / "host.py").write_text("import triton\nraise SystemExit\n")
    report = open_file(str(tmp_path / "host.py"))
    assert isinstance(report, Report) and not report.findings
