"""What was assumed, or may go either way, is never the ground of a proof."""

import textwrap

import pytest

from support.engine import check, check_marks

FILL = """
@triton.jit
def fill(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 1.0, i < n)

out = torch.empty(8, device="cuda")
unwritten = torch.empty(4, device="cuda")
"""
TUNED = """
CONFIGS = [triton.Config({"B": 8}), triton.Config({"B": 4})]

@triton.autotune(CONFIGS, key=[])
@triton.jit
def tuned(x, B: tl.constexpr):
    %s
"""


def verdict(folder, source, kernel="fill"):
    report = check(folder, FILL + textwrap.dedent(source))
    assert not report.incomplete, report.findings
    return next(site for site in report.sites if site.kernel == kernel).verdict


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("n = 8 if torch.equal(unwritten, out[:4]) else 16", "unknown"),
        ("assert torch.allclose(unwritten, out[:4]); n = 8", "safe"),
        ("print(torch.equal(unwritten, out[:4])); n = 8", "safe"),
        (
            "a = torch.ones(9999).cuda(); n = 8 if torch.equal(a.sin(), a.cos()) else 16",
            "out-of-bounds",
        ),
        (
            "t = torch.ones(1).int(); view = t.numpy(); t += 1; view[0] = 9; n = int(t)",
            "out-of-bounds",
        ),
    ],
)
def test_a_size_from_a_value_on_the_host(tmp_path, code, expected):
    assert verdict(tmp_path, f"{code}\nfill[(1,)](out, n, 16)") == expected


def test_a_launch_after_a_shortened_loop_is_in_doubt(tmp_path):
    source = """
        count = 0
        for _ in range(100_000):
            fill[(1,)](out, 8, 16)
            count += 1
        fill[(1,)](out, 8 + count // 90_000, 16)
    """
    assert verdict(tmp_path, source) != "safe"


def test_any_config_may_win(tmp_path):
    launches = """
tuned[(1,)](size := torch.zeros(1, dtype=torch.int32, device="cuda"))
fill[(1,)](out[:4], int(size), 16)
"""
    assert verdict(tmp_path, TUNED % "tl.store(x, B)" + launches) != "safe"
    assert verdict(tmp_path, TUNED % "tl.store(x, 4)" + launches) == "safe"


def test_a_cached_winner_serves_the_next_call(tmp_path):
    source = TUNED % "tl.store(x + tl.arange(0, B), 0.0)" + "tuned[(1,)](out)\ntuned[(1,)](out[:4])"
    prune = (
        "key=[], prune_configs_by={'early_config_prune': lambda c, a, **k: c[len(a['x']) < 8:]})"
    )
    assert verdict(tmp_path, source.replace("key=[])", prune), "tuned") == "out-of-bounds"


def test_tuning_runs_add_up_unless_the_tensor_is_reset(tmp_path):
    launches = """
tuned[(1,)](count := torch.zeros(1, dtype=torch.int32, device="cuda"))
fill[(1,)](out, int(count), 16)
"""
    source = TUNED % "tl.atomic_add(x, 8)" + launches
    assert verdict(tmp_path, source) != "safe"
    assert verdict(tmp_path, source.replace("key=[]", "key=[], reset_to_zero=['x']")) == "safe"


def test_a_kept_binary_keeps_its_specialisation(tmp_path):
    source = "binary = fill[(1,)](torch.empty(16).cuda(), 16, 16)\nbinary[(1, 1, 1)](out, 7, 16)"
    report = check(tmp_path, FILL + source)
    assert [finding.code for finding in report.findings] == ["broken-assumption"]
    assert report.sites[0].verdict == "unknown"


def test_capturing_a_graph_runs_nothing(tmp_path):
    source = """
        size, graph = torch.full((1,), 8, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            size += 1
        %s
        fill[(1,)](out, int(size), 16)
    """
    assert verdict(tmp_path, source % "pass") == "safe"
    assert verdict(tmp_path, source % "graph.replay()") == "out-of-bounds"


def test_native_kernels_are_not_built_and_their_results_are_unknown(tmp_path):
    source = """
        @triton.jit
        def pick(x, at):
            i = tl.load(at)  # safe
            tl.load(x + i)  # unknown

        at = torch.zeros(1, dtype=torch.int32, device="cuda")
        torch.cuda._compile_kernel("source", "name")(grid=(1, 1, 1), block=(1, 1, 1), args=[at])
        pick[(1,)](torch.ones(4).cuda(), at)
    """
    check_marks(tmp_path, source)


def test_sites_keep_their_lines_without_line_info(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    assert verdict(tmp_path, "fill[(1,)](out, 9, 16)") == "out-of-bounds"


def test_what_gpus_leave_open_is_unknown(tmp_path):
    source = """
        @triton.jit
        def kernel(x, unwritten, far, n):
            i = tl.load(unwritten)
            tl.assume(i < 8)
            tl.assume(i >= 0)
            tl.load(x + i)  # unknown
            tl.load(x + tl.load(far).to(tl.uint8))  # unknown
            for k in range(n - 5, n, 4):
                tl.load(x + (k - (n - 5)))  # unknown

        empty = torch.empty(1, dtype=torch.int32, device="cuda")
        kernel[(1,)](torch.ones(256).cuda(), empty, torch.tensor([300.0]).cuda(), 2**31 - 1)
    """
    check_marks(tmp_path, source)


def test_one_order_of_programs_proves_nothing_about_the_next_launch(tmp_path):
    source = """
        @triton.jit
        def enqueue(count, queue):
            tl.store(queue + tl.atomic_add(count, 1), tl.program_id(0))

        @triton.jit
        def serve(queue, few, many):
            first = tl.load(queue)
            tl.store(few + first, 1.0)  # unknown
            tl.store(many + first, 1.0)  # safe

        count, queue = (torch.zeros(n, dtype=torch.int32, device="cuda") for n in (1, 8))
        enqueue[(8,)](count, queue)
        serve[(1,)](queue, torch.ones(4).cuda(), torch.ones(8).cuda())
    """
    check_marks(tmp_path, source)
