"""A fault in an inferred call is reported only where it is not the guess's."""

import pytest

from support.sources import GAIN, PICK, SCALE, Project, check_text, findings, verdicts

PAIR = """
    @triton.jit
    def pair_kernel(a, b, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        other = tl.load(b + at, mask=at < n)
        tl.store(a + at, other, mask=at < n)


    def pair(a, b):
        n = a.numel()
        pair_kernel[(triton.cdiv(n, 64),)](a, b, n, BLOCK=64)
"""

THE_CODES = {
    "no mask": SCALE.replace("src + at, mask=at < n", "src + at"),
    "an inclusive bound": SCALE.replace("src + at, mask=at < n", "src + at, mask=at <= n"),
    "an output that is too small": SCALE.replace(
        "empty_like(x)", "empty(len(x), device='cuda')"
    ).replace("    y = ", "    rows, cols = x.shape\n        y = "),
    "no mask on a second tensor": GAIN.replace("(w + at, mask=at < cols", "(w + at"),
    "no mask in backward": GAIN.replace("dy + row + at, mask=at < cols", "dy + row + at"),
    "no mask beside invented indices": PICK.replace("picked, mask=at < width", "picked"),
    "lanes that count down in an invented row": PICK.replace("* width + at", "* width - at", 1),
    "no mask on the second half of a row": """
        @triton.jit
        def halves_kernel(x, table, width, half, BLOCK: tl.constexpr):
            row, at = tl.program_id(0), tl.arange(0, BLOCK)
            first = tl.load(x + row * width + at, at < half) * tl.load(table + at, at < half)
            tl.store(x + row * width + half + at, first)

        def halves(x, table):
            (rows, width), (half,) = x.shape, table.shape
            assert 2 * half <= width
            halves_kernel[(rows,)](x, table, width, half, triton.next_power_of_2(half))
    """,
    "a docstring whose power of two is no size": SCALE.replace(
        "src + at, mask=at < n", "src + at"
    ).replace("        y = ", '        """Rounds to the nearest power of 2."""\n        y = '),
    "a docstring that asks for what a mask makes needless": SCALE.replace(
        "src + at, mask=at < n", "src + at"
    ).replace("        y = ", '        """The size must be a multiple of 64."""\n        y = '),
    "past a second tensor that is asserted alike": PAIR.replace("b + at,", "b + at + 1,").replace(
        "n = a", "assert a.shape == b.shape\n        n = a"
    ),
}

THE_GUESSES = {
    "indices that count from one": PICK.replace("row * width", "(row - 1) * width"),
    "a window that ends at an invented index": PICK.replace("row * width + at", "row - at", 1),
    "a second tensor with a margin": PAIR.replace("b + at,", "b + at + 3,"),
    "a second tensor five times as long": PAIR.replace("b + at,", "b + at * 5 + 4,"),
    "lengths that must agree, and would if both were rounded up": """
        @triton.jit
        def copy_kernel(a, b, n, m, BLOCK: tl.constexpr):
            at = tl.arange(0, BLOCK)
            tl.store(a + at, tl.load(b + at, mask=at < n) + m, mask=at < n)

        def copy(a, b):
            (n,), (m,) = a.shape, b.shape
            copy_kernel[(1,)](a, b, n, m, BLOCK=4096)
    """,
    "a second tensor that no growth of one axis makes large enough": PAIR.replace(
        "b + at,", "b + at * 100003,"
    ).replace("n = a", "assert b.numel() < 10**6\n        n = a"),
    "scratch space of a fixed size, in which a mask bounds only some accesses": """
        @triton.jit
        def step_kernel(x, keys, n, step, BLOCK: tl.constexpr):
            rows = tl.arange(0, BLOCK)
            key = tl.load(keys + ((step - 1) % 3) * BLOCK + rows)
            tl.store(x + rows, key, rows < n)
            tl.atomic_max(keys + (step % 3) * BLOCK + rows, key, mask=rows < n)

        def run(x, keys):
            (n,) = x.shape
            assert n <= 16
            for step in (1, 2, 3):
                step_kernel[(1,)](x, keys, n, step, BLOCK=16)
    """,
    "a table of pairs, which a guess makes flat": """
        @triton.jit
        def pairs_kernel(x, pairs):
            at = tl.program_id(0) * 2
            tl.store(x, tl.load(pairs + at) + tl.load(pairs + at + 1))

        def run(x, pairs: torch.LongTensor):
            pairs_kernel[(len(pairs),)](x, pairs)
    """,
    "an invented offset": PAIR.replace("pair(a, b)", "pair(a, b, skip: int)").replace(
        "n = a.numel()", "n = a.numel() + skip"
    ),
    "alignment that the docstring asks for": SCALE.replace(", mask=at < n", "").replace(
        "        y = ", '        """The size must be a multiple of 64."""\n        y = '
    ),
    "alignment that the kernel assumes": THE_CODES["no mask"].replace(
        "        at = ", "        tl.assume(n % BLOCK == 0)\n        at = "
    ),
    "floats that are used as indices": PAIR.replace(
        "b + at,", "b + at + tl.floor(tl.load(a + at, at < n)).to(tl.int32),"
    ),
    "a wider element": SCALE.replace("load(src +", "load(src.to(tl.pointer_type(tl.float64)) +"),
}


@pytest.mark.parametrize("name", THE_CODES)
def test_the_codes_fault_is_a_warning_that_shows_the_call(tmp_path, name):
    report = check_text(tmp_path, THE_CODES[name])
    assert findings(report) == [("out-of-bounds", "warning")], report.sites
    assert "f32[" in report.findings[0].message


@pytest.mark.parametrize("name", THE_GUESSES)
def test_what_may_be_the_guesses_fault_is_not_reported(tmp_path, name):
    assert findings(check_text(tmp_path, THE_GUESSES[name])) == []


@pytest.mark.parametrize("name", ["indices that count from one", "a second tensor with a margin"])
def test_a_dropped_fault_is_unknown_and_never_safe(tmp_path, name):
    report = check_text(tmp_path, THE_GUESSES[name])
    (site,) = (site for site in report.sites if site.verdict != "safe")
    assert site.verdict == "unknown"
    assert "inferred call" in str(site.reason)


def test_sizes_that_a_kernel_of_another_file_rules_out_prove_nothing(tmp_path):
    project = Project(tmp_path)
    project.write("other.py", "@triton.jit\ndef whole(N: tl.constexpr):\n    tl.arange(0, N)\n")
    text = THE_CODES["no mask"].replace("    y = ", "    whole[(1,)](x.numel())\n        y = ")
    project.write("ops.py", "from other import whole\n", text)
    report = project.check("ops.py")
    assert findings(report) == []
    assert any("`whole` does not compile" in str(site.reason) for site in report.sites)


def test_an_asserted_multiple_needs_no_mask(tmp_path):
    text = THE_CODES["no mask"].replace("    y = ", "    assert x.numel() % 64 == 0\n        y = ")
    assert verdicts(check_text(tmp_path, text)) == {"safe"}


def test_a_count_is_fitted_to_its_tensor(tmp_path):
    text = PAIR.replace("pair(a, b)", "pair(a, b, n)").replace("        n = a.numel()\n", "")
    report = check_text(tmp_path, text.replace("b + at, mask=at < n", "b + at"))
    assert findings(report) == [("out-of-bounds", "warning")]
