"""Proofs for all sizes, and the calls that the search makes up."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from maskwright.analysis.proofs.queries import Solver
from maskwright.launches.families.family import Family
from maskwright.launches.families.resizing import Resizer
from maskwright.launches.search.trials import Trials
from maskwright.model.cache import Cache
from maskwright.model.call import Call, Tensor
from maskwright.model.traces import Role
from support.advice import checked, fixed, headline, quiet, report_of, write
from support.sources import GAIN, PICK, SCALE, check_text, findings, sources, verdicts

DRIVER = "\nscale(torch.ones(128, device='cuda'))\n"
SEQUENCES = """
    @triton.jit
    def kernel(x, first, second, BLOCK: tl.constexpr):
        b = tl.program_id(1)
        start = tl.load(first + b)
        length = {}
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + start + at, tl.load(x + start + at, at < length), at < length)

    def run(x, first, second, longest: int):
        kernel[triton.cdiv(longest, 32), {}](x, first, second, BLOCK=32)
"""
OFFSETS = SEQUENCES.format("tl.load(first + b + 1) - start", "len(first) - 1")
STARTS = SEQUENCES.format("tl.load(second + b)", "len(first)")


def test_a_proof_says_what_it_assumes_and_adds_nothing_to_the_counts(tmp_path):
    report = check_text(
        tmp_path, PICK, "pick(torch.ones(9, 20).cuda(), torch.tensor([8, 2]).cuda())", advice=True
    )
    rows, table, _ = report.sites
    assert "table.shape[0] >= rows.max() + 1" in table.proof.conditions
    assert "17 <= table.shape[1] <= 32" in table.proof.conditions
    assert (rows.lanes, report.kernels[0].launches) == (2, 1)


@pytest.mark.parametrize("text", [OFFSETS, STARTS], ids=["offsets", "starts and lengths"])
def test_sequences_are_ragged_and_end_where_the_tensor_does(tmp_path, text):
    report = check_text(tmp_path, text)
    assert not report.findings and report.sites and all(site.proof for site in report.sites)
    assert "i64([0, " in report.kernels[0].example.edits[0].text
    faulty = check_text(tmp_path, text.replace("at, at < length), at", "at), at"))
    assert findings(faulty) == [("out-of-bounds", "warning")]


def test_a_sentinel_that_the_kernel_tests_for_is_among_the_indices(tmp_path):
    text = PICK.replace("picked, mask=at < width", "picked, mask=(at < width) & (row != -1)")
    report = check_text(tmp_path, text)
    assert findings(report) == [("out-of-bounds", "warning")]
    assert "before its start" in report.findings[0].message
    assert not check_text(
        tmp_path, text.replace("at, mask=at < width", "at, (at < width) & (row >= 0)")
    ).findings


def test_random_indices_are_judged_by_their_range(tmp_path):
    driver = "pick(torch.ones(1000, 4).cuda(), torch.randint(0, 1001, (3,), device='cuda'))"
    assert findings(check_text(tmp_path, PICK, driver)) == [("out-of-bounds", "error")]


@pytest.mark.parametrize(
    ("parameter", "test"),
    [
        ("fast=False", "fast"),
        ("extra=None", "extra is not None"),
        ("unused=0", "x.numel() > 999"),
        ("unused=0", "x.element_size() == 2"),
    ],
)
def test_the_search_goes_on_after_a_script_has_reached_the_kernel(tmp_path, parameter, test):
    text = SCALE.replace("factor, BLOCK: tl", "factor, MORE: tl.constexpr, BLOCK: tl")
    text = text.replace(
        "        tl.store(",
        "        if MORE:\n            tl.store(dst + at, 0)\n        tl.store(",
    )
    text = text.replace("factor, BLOCK=64", f"factor, {test}, BLOCK=64").replace(
        "=2.0", f"=2.0, {parameter}"
    )
    report = check_text(tmp_path, text, DRIVER, advice=True)
    assert [f.code for f in report.findings if f.severity == "warning"] == ["out-of-bounds"]
    assert [site.lanes for site in report.sites] == [0, 128, 128]


def test_the_gradient_that_a_sum_sends_back(tmp_path):
    report = check_text(tmp_path, GAIN.replace("dy = dy.contiguous()", "pass"))
    assert findings(report) == [("out-of-bounds", "warning")]
    assert "stride 0" in report.findings[0].message and ".backward(" in report.findings[0].message


@pytest.mark.parametrize(
    ("wrapper", "call"),
    [
        (
            """
            import dataclasses

            @dataclasses.dataclass
            class Config:
                width: int
                factor: float = 2.0

            class Scale(torch.nn.Module):
                def __init__(self, config: Config):
                    super().__init__()
                    self.factor = config.factor

                def forward(self, x):
                    LAUNCH(x, self.factor)
            """,
            "Scale.forward(self=holder(Scale, factor=0.5), x=",
        ),
        (
            "import enum\nKind = enum.Enum('Kind', 'A B')\n"
            "def run(x, kind: Kind):\n    LAUNCH(x, kind.value)",
            "kind=Kind.A",
        ),
        (
            "def run(x, state):\n    LAUNCH(x, state.options.scale if 0 else state.scale)",
            "state=SimpleNamespace(",
        ),
        ("", "scale_kernel[(41,)](src=f32[2600]"),
    ],
    ids=["module", "enum", "holder", "bare kernel"],
)
def test_objects_and_bare_kernels_are_reached(tmp_path, wrapper, call):
    launch = "scale_kernel[(triton.cdiv(x.numel(), 64),)](x, x, x.numel(), BLOCK=64, factor="
    kernel, wrapper = SCALE.partition("    def scale(")[0], wrapper.replace("LAUNCH(x, ", launch)
    report = check_text(tmp_path, kernel, wrapper)
    assert (sources(report), verdicts(report)) == ({"scale_kernel": "inferred"}, {"safe"})
    assert call in report.kernels[0].calls[0]
    faulty = check_text(tmp_path, kernel.replace("src + at, mask=at < n", "src + at"), wrapper)
    assert findings(faulty) == [("out-of-bounds", "warning")]


def test_a_fix_for_a_made_up_call_is_safe_once_it_is_proved_for_all_sizes(tmp_path):
    path = write(tmp_path, SCALE.replace("at, mask=at < n), mask=at < n", "at, mask=at < n)"))
    (finding,) = report_of(path, (), fixes=True).findings
    assert finding.fixes[0].unsafe is None


PAIR = """
    @triton.jit
    def kernel(a, b, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        other = tl.load(b + at, at < n)  # expect: unstated-precondition
        tl.store(a + at, other, at < n)

    def copy(a, b):
        "Copies."
        kernel[(triton.cdiv(a.numel(), 64),)](a, b, a.numel(), BLOCK=64)

    copy(floats(7, 30), floats(7, 30))
"""


def test_an_unchecked_tie_is_a_hint_whose_fix_is_the_assert(tmp_path):
    report = checked(tmp_path, "unstated-precondition", PAIR, fixes=True)
    assert "presumes `b.numel() >= a.numel()`" in headline(report)
    path = fixed(tmp_path / "kernels.py", report.findings[0])
    assert not report_of(path, ["unstated-precondition"]).findings
    stated = quiet(PAIR).replace('"Copies."', "assert a.shape == b.shape")
    assert not checked(tmp_path, "unstated-precondition", stated).findings


def test_each_config_may_be_the_winner_that_the_wrapper_asks_for(tmp_path):
    text = """
        @triton.autotune([triton.Config({"B": b}) for b in (128, 32)], [])
        @triton.jit
        def first(x, n, B: tl.constexpr):
            at = tl.program_id(0) * B + tl.arange(0, B)
            tl.store(x + at, 0, at < n)

        @triton.jit
        def second(out, B: tl.constexpr):
            tl.store(out + tl.arange(0, B), 0)

        def run(x):
            first[lambda meta: (triton.cdiv(len(x), meta["B"]),)](x, len(x))
            second[(1,)](x.new_empty(128), first.best_config.kwargs["B"])
    """
    report = check_text(tmp_path, text)
    assert verdicts(report) == {"safe"} and report.sites[1].lanes == 128 + 32


def test_sizes_keep_their_origins_inside_a_custom_operator(tmp_path):
    text = """
        @triton.jit
        def widen_kernel(x, y, cols, width, BLOCK: tl.constexpr):
            row, at = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + row * width + at, tl.load(x + row * cols + at, at < cols), at < width)

        @torch.library.custom_op("search_test::widen", mutates_args=())
        def widen(x: torch.Tensor, width: int) -> torch.Tensor:
            rows, cols = x.shape
            y = x.new_empty(rows, width)
            widen_kernel[rows, triton.cdiv(width, 64)](x, y, cols, width, BLOCK=64)
            return y
    """
    report = check_text(tmp_path, text)
    assert not report.findings
    assert not any("width ==" in each for site in report.sites for each in site.proof.conditions)


def test_launches_keep_their_origins_where_native_code_later_refuses_a_traced_size(tmp_path):
    subclass = "type('Wrapped', (torch.Tensor,), {'__torch_dispatch__': print})"
    wrapping = f"torch.Tensor._make_wrapper_subclass({subclass}, y.size())"
    text = SCALE.replace("return y", f"{wrapping}\n        return y")
    assert [bool(site.proof) for site in check_text(tmp_path, text).sites] == [True, True]
    faulty = check_text(tmp_path, text.replace("src + at, mask=at < n", "src + at"))
    assert findings(faulty) == [("out-of-bounds", "warning")]


def test_a_branch_that_shows_only_behind_another_is_reached(tmp_path):
    launch = "scale_kernel[(triton.cdiv(x.numel(), 64),)](x, y, x.numel(), factor, BLOCK=64)"
    nested = "        if len(x) > 300 and len(x) % 7 == 3:\n            tail[(1,)](y, len(y))\n"
    text = SCALE.replace(f"{launch}\n", f"{launch}\n{nested}")
    tail = "@triton.jit\ndef tail(y, n):\n    tl.store(y + n - 1, 0)\n"
    report = check_text(tmp_path, text, tail, DRIVER, advice=True, infer=True)
    assert verdicts(report) == {"safe"}


def test_a_launchers_own_cache_hides_no_branch(tmp_path):
    text = """
        class Cached:
            def __init__(self, fn):
                self.fn, self.tiles = fn, ({},)

            def __getitem__(self, grid):
                def launch(x, n):
                    if "small" not in self.tiles[0]:
                        self.tiles[0]["small"] = n <= 4096
                    self.fn[grid](x, n, SMALL=self.tiles[0]["small"])

                return launch

        @Cached
        @triton.jit
        def last(x, n, SMALL: tl.constexpr):
            if SMALL:
                tl.store(x + n - 1, 0)
            else:
                tl.store(x + n - 2, 0)

        def run(x):
            last[(1,)](x, x.numel())
    """
    assert verdicts(check_text(tmp_path, text)) == {"safe"}


def test_the_longest_length_that_the_host_reads_keeps_its_origin(tmp_path):
    text = """
        @triton.jit
        def kernel(lengths, pages, out, row):
            b, page = tl.program_id(0), tl.program_id(1)
            if page * 16 < tl.load(lengths + b):
                tl.store(out + b * tl.num_programs(1) + page, tl.load(pages + b * row + page))

        def run(seq_lens, page_table):
            count = triton.cdiv(seq_lens.max().item(), 16)
            out = page_table.new_zeros(len(seq_lens), count)
            kernel[len(seq_lens), count](seq_lens, page_table, out, page_table.stride(0))
    """
    report = check_text(tmp_path, text)
    assert verdicts(report) == {"safe"} and "83])" in report.kernels[0].calls[0]


def test_a_proof_that_outlasts_its_turn_is_finished_later(tmp_path, monkeypatch):
    monkeypatch.setattr("maskwright.launches.search.proving._TURN", 0)
    sites = check_text(tmp_path, SCALE, DRIVER, advice=True).sites
    assert [bool(site.proof) for site in sites] == [True, True]


def test_a_flag_inside_a_config_object_is_varied(tmp_path):
    text = """
        import dataclasses

        @dataclasses.dataclass
        class Config:
            clears: bool

        @triton.jit
        def kernel(x, CLEARS: tl.constexpr):
            tl.load(x)
            if CLEARS:
                tl.store(x, 0)

        def run(x: torch.Tensor, config: Config):
            kernel[(1,)](x, config.clears)
    """
    assert verdicts(check_text(tmp_path, text)) == {"safe"}


def test_the_bare_kernel_reaches_what_its_wrapper_compiles_out(tmp_path):
    text = """
    @triton.jit
    def kernel(x, extra, n, TWICE: tl.constexpr, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, 1, at < n)
        if TWICE:
            tl.store(extra + at, 2, at < n)

    def run(x):
        kernel[(triton.cdiv(x.numel(), 64),)](x, None, x.numel(), False, 64)
    """
    report = check_text(tmp_path, text)
    assert (findings(report), verdicts(report)) == ([], {"safe"})
    unmasked = check_text(tmp_path, text.replace("2, at < n", "2"))
    assert findings(unmasked) == [("out-of-bounds", "warning")]


def test_a_loop_over_a_loaded_length_gets_a_second_trip(tmp_path):
    text = """
    @triton.jit
    def kernel(out, cu_lens, BLOCK: tl.constexpr):
        begin = tl.load(cu_lens + tl.program_id(0))
        count = tl.load(cu_lens + tl.program_id(0) + 1) - begin
        for start in range(0, count, BLOCK):
            at = start + tl.arange(0, BLOCK)
            tl.store(out + begin + at, tl.arange(0, BLOCK), mask=at < count)

    def positions(cu_lens):
        out = cu_lens.new_empty(int(cu_lens[-1]))
        kernel[(len(cu_lens) - 1,)](out, cu_lens.contiguous(), BLOCK=256)
        return out

    def positions_ref(cu_lens):
        return torch.cat([torch.arange(n, device="cuda") for n in cu_lens.diff().tolist()]).int()
    """
    assert ("wrong-result", "warning") in findings(check_text(tmp_path, text, advice=True))


def test_resized_calls_keep_what_the_users_call_shows(tmp_path):
    text = """
        @triton.jit
        def pack_kernel(x, gate, out, starts, S, D, BLOCK: tl.constexpr):
            s, b, at = tl.program_id(0), tl.program_id(1), tl.arange(0, BLOCK)
            start = tl.load(starts + b)
            if s < tl.load(starts + b + 1) - start:
                row = (b * S + s) * D + at
                value = tl.load(x + row, at < D) * tl.load(gate + row, at < D)
                tl.store(out + (start + s) * D + at, value, at < D)

        def pack(x, gate, starts):
            B, S, D = x.shape
            out = x.new_empty(int(starts[-1]), D)
            pack_kernel[S, B](x, gate, out, starts, S, D, triton.next_power_of_2(D))
            return out

        pack(floats(2, 512, 32), floats(2, 512, 32), torch.tensor([0, 500, 1000], device="cuda"))
    """
    made = []
    with mock.patch.object(Trials, "follow", lambda _, demands: made.append(demands.family)):
        report_of(write(tmp_path, text), ("unwritten-output",))
    assert any(each.tensors["x"].shape != (2, 512, 32) for each in made)
    for family in (each for each in made if not each.is_unlike_user):
        x, gate = family.tensors["x"], family.tensors["gate"]
        assert x.shape == gate.shape
        assert family.contents["starts.diff().max()"] <= x.shape[1]


@pytest.mark.parametrize(("bound", "count"), [("ROWS", 1), ("n", 0)])
def test_a_table_may_be_longer_where_an_assert_says_so(tmp_path, bound, count):
    text = f"""
        @triton.jit
        def kernel(x, table, n, ROWS: tl.constexpr):
            at = tl.program_id(0) * 32 + tl.arange(0, 32)
            inside = at < {bound}
            tl.store(x + at, tl.load(table + at, inside), inside)

        def run(x, table):
            assert len(table) >= len(x)
            kernel[(triton.cdiv(len(x), 32),)](x, table, len(x), len(table))

        run(floats(128), floats(128))
    """
    report = report_of(write(tmp_path, text), ("size-dependent",))
    assert [each.code for each in report.findings] == ["size-dependent"] * count
    related = [each.message for finding in report.findings for each in finding.related]
    assert related.count("its mask is made here") == count


def test_packed_sequences_fill_a_single_batch():
    def packed(shape, *offsets):
        data = np.array(offsets, np.int32).tobytes()
        ends = replace(Tensor.dense("int32", (len(offsets),)), data=data)
        call = Call("", "run", {"x": Tensor.dense("float32", shape), "ends": ends})
        return Family(call, {"ends": Role("offsets")}).is_packed_whole

    assert packed((1, 9, 4), 0, 2, 9) and packed((9, 4), 0, 9)
    assert not packed((2, 9, 4), 0, 2, 9) and not packed((1, 9, 4), 0, 1)


def test_equal_axes_stay_equal_when_a_call_is_renamed():
    shapes = {"q": (2, 512, 8, 64), "k": (2, 512, 2, 64), "gate": (2, 512, 8)}
    tensors = {name: Tensor.dense("float32", shape) for name, shape in shapes.items()}
    family = Family(Call("", "run", {**tensors, "tile": 64}), is_real=True)
    demands = mock.Mock(family=family, path=[], used=frozenset(family.values), assumed=[])
    renamed = Resizer(Solver(Cache()), demands).renamed()
    assert [each.shape for each in renamed.call.tensors()] == [
        (2, 137, 8, 88),
        (2, 137, 2, 88),
        (2, 137, 8),
    ]
    assert renamed.call.part("tile") == 64


def test_resized_calls_keep_the_maximum_and_the_columns_that_integers_state(tmp_path):
    text = """
        @triton.jit
        def kernel(x, lens, ids, top, BLOCK: tl.constexpr):
            b, at = tl.program_id(0), tl.arange(0, BLOCK)
            if tl.program_id(1) < tl.load(lens + b):
                tl.store(x + tl.load(ids + b * top + at, at < top), 0.0, at < top)

        def run(x, lens, ids, top, max_len):
            kernel[len(lens), max_len](x, lens, ids, top, 8)

        ids = torch.tensor([[0, 1, 2], [3, 4, 5]], device="cuda")
        run(floats(6), torch.tensor([40, 64], device="cuda"), ids, 3, 512)
    """
    made = []
    with mock.patch.object(Trials, "follow", lambda _, demands: made.append(demands.family)):
        report_of(write(tmp_path, text), ("unwritten-output",))
    assert {"max_len >= lens.max()", "top == ids.shape[1]"} <= {*map(repr, made[0].shown)}


def test_rows_past_the_first_slab_of_tensors_that_share_their_length(tmp_path):
    text = """
        @triton.jit
        def kernel(x, gate, out, first, count):
            row = first + tl.program_id(0) * 16 + tl.arange(0, 16)
            value = tl.load(x + row, row < count) * tl.load(gate + row, row < count)
            tl.store(out + row, value, row < count)

        def run(x, gate):
            assert x.shape[::2] == gate.shape[::2] == (1, 1)
            out = torch.empty_like(x)  # expect: unwritten-output
            for first in range(0, x.shape[1], 1024):
                count = min(1024, x.shape[1] - first)
                kernel[(triton.cdiv(count, 16),)](x, gate, out, first, count)
            return out

        run(floats(1, 64, 1).fill_(1), floats(1, 64, 1).fill_(1))
    """
    checked(tmp_path, "unwritten-output", text)


def test_a_batch_of_one_grows(tmp_path):
    text = """
        @triton.jit
        def kernel(x, n, heads, BLOCK: tl.constexpr):
            b, h = tl.program_id(0) // heads, tl.program_id(0) % heads
            at = tl.arange(0, BLOCK)
            tl.store(x + (b * heads + h) * n + at, tl.load(x + b * n + at, at < n) + 1, at < n)

        def run(x):
            batch, heads, n = x.shape
            kernel[(batch * heads,)](x, n, heads, triton.next_power_of_2(n))

        run(torch.ones(1, 1, 64, device="cuda"))
    """
    (finding,) = report_of(write(tmp_path, text), ("race",)).findings
    assert "run(x=f32[2, 3, " in finding.message


def test_an_axis_of_one_that_the_code_never_asks_for_stays(tmp_path):
    text = """
        @triton.jit
        def kernel(x, stride, n, BLOCK: tl.constexpr):
            at = tl.arange(0, BLOCK)
            tl.store(x + tl.program_id(0) * stride + at, 0, at < n)

        def run(x):
            n = x.shape[-1]
            kernel[(x.numel() // n,)](x, x.stride(0), n, triton.next_power_of_2(n))

        run(torch.ones(4, 1, 64, device="cuda"))
    """
    assert not report_of(write(tmp_path, text), ("size-dependent",)).findings


def test_the_users_call_that_reaches_other_accesses_is_varied(tmp_path):
    text = """
        @triton.jit
        def kernel(x, n, MODE: tl.constexpr):
            at = tl.program_id(0) * 64 + tl.arange(0, 64)
            if MODE % 7 == 5:
                tl.store(x + at, 1)
            else:
                tl.store(x + at, 0, at < n)

        def run(x, mode):
            kernel[(triton.cdiv(len(x), 64),)](x, len(x), int(mode[1:]))

        for n, mode in ((512, "m1"), (256, "m1"), (128, "m1"), (64, "m12")):
            run(torch.ones(n, device="cuda"), mode)
    """
    report = report_of(write(tmp_path, text), ("size-dependent",))
    assert findings(report) == [("size-dependent", "warning")]


LAUNCHER = """
    class Cached(triton.KernelInterface):
        def __init__(self, fn):
            self.fn = fn

        def run(self, *args, **kwargs):
            self.binary = self.fn.run(*args, **kwargs)
            self.config = self.fn.best_config
            return self.config.kwargs

    @Cached
    @triton.autotune([triton.Config({"B": b}) for b in (128, 32)], [])
    @triton.jit
    def first(x, B: tl.constexpr):
        tl.store(x, B)

    @triton.jit
    def second(out, B: tl.constexpr):
        tl.store(out + tl.arange(0, B), 0)

    out = torch.empty(64, device="cuda")
"""


def test_a_launcher_that_only_keeps_the_winner_leaves_later_launches_decided(tmp_path):
    report = check_text(tmp_path, LAUNCHER, "first[(1,)](out)\nsecond[(1,)](out, 128)")
    assert findings(report) == [("out-of-bounds", "error")]
    report = check_text(tmp_path, LAUNCHER, "second[(1,)](out, first[(1,)](out)['B'])")
    assert report.sites[1].verdict == "unknown"
    inside = LAUNCHER.replace(
        "return self.config.kwargs", "second[(1,)](out, **self.config.kwargs)"
    )
    assert check_text(tmp_path, inside, "first[(1,)](out)").sites[1].verdict == "unknown"
