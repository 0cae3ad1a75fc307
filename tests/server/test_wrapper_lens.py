"""What the lens above a wrapper says that its results were compared with."""

import pytest

from maskwright.model.report import Span, WrapperSummary
from maskwright_lsp.features.code_lens import _judged


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({}, "No reference"),
        ({"reference": "f_ref", "calls": (("reference", 2),)}, "Agrees with `f_ref` on 2 calls"),
        (
            {"test": "tests/test_f.py::test_f", "calls": (("test", 3), ("layout", 1))},
            "Agrees with tests such as `test_f` on 3 runs; passes with other layouts",
        ),
    ],
)
def test_the_lens_names_the_reference_or_the_test(fields, text):
    assert _judged(WrapperSummary(Span("f.py", 1, 1, 1, 2), "f", **fields)) == text
