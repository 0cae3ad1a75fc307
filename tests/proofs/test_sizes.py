"""Polynomials in sizes mean what Python's integers do."""

from hypothesis import given
from hypothesis import strategies as st

from maskwright.model.sizes import Atom, Size, applied

A, B = Size.symbol("a"), Size.symbol("b")
TEXTS = st.recursive(
    st.sampled_from(["a", "b", "one", "(one * 7)", "(one * 64)"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["//", "%"]),
            st.sampled_from(["2", "64", "b", "(a * b)", "(a * 2 + 3)"]),
        )
    ),
    max_leaves=8,
)


@given(TEXTS, st.integers(1, 300), st.integers(1, 300))
def test_the_value_the_text_and_a_substitution_agree_with_python(text, a, b):
    numbers = {"a": a, "b": b, "one": 1}
    size, wanted = eval(text, {"a": A, "b": B, "one": Size.of(1)}), eval(text, numbers)
    assert size.value({Atom("a"): a, Atom("b"): b}) == wanted
    assert eval(repr(size), numbers) == wanted
    assert size.substituted({Atom("a"): Size.of(a)}).value({Atom("b"): b}) == wanted
    for condition in (size.at_least(B), ~size.equals(A)):
        assert eval(repr(condition), numbers) == condition.holds({Atom("a"): a, Atom("b"): b})


def test_every_way_to_round_up_is_one_atom():
    assert (A + 63) // 64 == (A - 1) // 64 + 1 == -(-A // 64)
    assert (A + B - 1) // B == (A - 1) // B + 1
    assert applied("min", A + 1, A) == A
