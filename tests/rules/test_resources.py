import pytest

from maskwright.model.resources import Binary
from maskwright.runtime.compat.gpus import gpu_for
from support.advice import checked, fixed, headline, quiet, report_of, write
from support.capture import run

CODE = "out-of-resources"
MATMUL = """
    DECORATOR
    @triton.jit
    def matmul(a, b, out, K, TILE: tl.constexpr, STEP: tl.constexpr):
        rows, cols, inner = tl.arange(0, TILE)[:, None], tl.arange(0, TILE), tl.arange(0, STEP)
        total = tl.zeros((TILE, TILE), tl.float32)
        for k in range(0, K, STEP):
            left = tl.load(a + rows * K + k + inner)
            total += tl.dot(left, tl.load(b + (k + inner[:, None]) * TILE + cols))
        tl.store(out + rows * TILE + cols, total)

    a, b = floats(64, 1024, dtype=torch.float16), floats(1024, 64, dtype=torch.float16)
    matmul[(1,)](a, b, floats(64, 64), 1024, TILE=64OPTIONS)  # expect: out-of-resources
"""


def plain(options):
    return MATMUL.replace("DECORATOR", "").replace("OPTIONS", f", {options}")


def tuned(*stages):
    configs = ", ".join(f"triton.Config(dict(STEP=256), num_stages={each})" for each in stages)
    return MATMUL.replace("DECORATOR", f"@triton.autotune([{configs}], [])").replace("OPTIONS", "")


@pytest.mark.parametrize("last", ["run()", "# maskwright: example run()"])
def test_a_config_that_does_not_fit_is_not_blamed_as_a_winner(tmp_path, last):
    kernel = tuned(2, 6).rpartition("    matmul[")[0]
    wrapper = f"""
    def run():
        matmul[(1,)](a, b, out := floats(64, 64), 1024, TILE=64)
        matmul.fn[(1,)](a, b, out, 1024, TILE=64, **matmul.best_config.all_kwargs())
    {last}
    """
    checked(tmp_path, CODE, kernel + wrapper)


def test_the_nearest_number_of_stages_is_the_fix(tmp_path):
    report = checked(tmp_path, CODE, plain("STEP=256, num_stages=5"), fixes=True)
    assert "327,680 bytes of shared memory, and the limit is 232,448 on sm_90" in headline(report)
    path = fixed(tmp_path.resolve() / "kernels.py", report.findings[0])
    assert "num_stages=3" in path.read_text()
    [row] = report_of(path, (CODE,)).kernels[0].resources
    assert (row.outcome, row.binary.shared_bytes) == ("launches", 196608)
    assert (row.binary.tensor_cores, row.binary.vector_bytes, row.occupancy) == (True, 16, 0.0625)


@pytest.mark.parametrize(
    ("configs", "after"),
    [
        ("[triton.Config({'STEP': 256}, 4, 6), triton.Config({'STEP': 256}, 4, 5)]", "4, 3)]"),
        ("[triton.Config(dict(STEP=256), num_stages=s) for s in (6, 5)]", "in (6, 3)]"),
        ("[triton.Config({'STEP': 1024}, num_stages=1)]", "{'STEP': 512}"),
    ],
)
def test_the_config_that_comes_nearest_is_made_to_fit(tmp_path, configs, after):
    decorator = f"CONFIGS = {configs}\n    @triton.autotune(CONFIGS, [])"
    text = MATMUL.replace("DECORATOR", decorator).replace("OPTIONS", "")
    [finding] = checked(tmp_path, CODE, text, fixes=True).findings
    assert not finding.fixes[0].unsafe
    assert after in fixed(tmp_path.resolve() / "kernels.py", finding).read_text()


def test_a_tile_is_suggested_where_stages_do_not_help(tmp_path):
    report = checked(tmp_path, CODE, plain("STEP=1024, num_stages=1"))
    assert "it fits when compiled with `STEP=512`" in report.findings[0].message


@pytest.mark.parametrize("target", ["sm_89", "gfx942"])
def test_what_fits_one_target_need_not_fit_another(tmp_path, target):
    assert target in headline(
        checked(tmp_path, CODE, plain("STEP=256, num_stages=3"), target=target)
    )


def test_a_config_is_dropped_while_another_fits(tmp_path):
    report = checked(tmp_path, CODE, quiet(tuned(2, 5)))
    assert [row.outcome for row in report.kernels[0].resources] == ["launches", "dropped"]
    assert "in the best of 2 configs" in headline(checked(tmp_path, CODE, tuned(4, 5)))


def test_a_dropped_config_cannot_go_out_of_bounds(tmp_path):
    text = """
    @triton.autotune([triton.Config({"N": 64}), triton.Config({"N": 4096}, num_warps=64)], [])
    @triton.jit
    def fill(out, N: tl.constexpr):
        tl.store(out + tl.arange(0, N), 1.0)

    fill[(1,)](floats(64))
    """
    assert [site.verdict for site in checked(tmp_path, CODE, text).sites] == ["safe"]


def test_code_may_catch_the_refusal(tmp_path):
    text = quiet(plain("STEP=256, num_stages=5")).replace("    matmul[", "    try: matmul[")
    checked(tmp_path, CODE, f"{text}    except triton.OutOfResources: pass")


def test_host_code_reads_real_figures(tmp_path):
    source = """
        x = torch.ones(1024, device="cuda")
        binary = copy[(1,)](x, x, 1024, BLOCK=1024)
        seen = binary.n_regs, binary.n_spills, binary.metadata.shared, binary.asm["ptx"]
    """
    registers, spills, shared, ptx = run(tmp_path, source).names["seen"]
    assert 8 <= registers < 32
    assert (spills, shared) == (0, 0)
    assert "ld.global" in ptx


@pytest.mark.parametrize(
    ("threads", "shared", "registers", "ctas", "most"),
    [
        (32, 0, 16, 1, 4224),
        (32, 0, 145, 1, 1584),
        (64, 0, 16, 1, 4224),
        (64, 0, 79, 1, 1584),
        (128, 0, 16, 1, 2112),
        (128, 0, 47, 1, 1320),
        (256, 0, 32, 1, 1056),
        (1024, 0, 19, 1, 264),
        (128, 4096, 36, 1, 1584),
        (128, 16384, 66, 1, 924),
        (128, 49152, 59, 1, 528),
        (256, 81920, 42, 1, 264),
        (256, 131072, 98, 1, 132),
        (128, 196608, 162, 1, 132),
        (128, 0, 19, 2, 528),
    ],
)
def test_the_largest_cooperative_grids_that_an_h200_took(threads, shared, registers, ctas, most):
    binary = Binary(threads, shared, registers=registers)
    assert gpu_for("sm_90").resident_programs(binary, ctas) == most


def test_limits_follow_the_architecture():
    assert gpu_for("sm_90a").shared_bytes == gpu_for("sm_103").shared_bytes == 232448
    assert gpu_for("sm_89").occupancy(Binary(256, 0, registers=32)) == 1
    assert gpu_for("sm_90").occupancy(Binary(128, 0, registers=168)) == 3 * 128 / 2048
    assert gpu_for("sm_90").excess(Binary(1024, 0, registers=128)).limit == 512


def test_a_helper_that_the_wrapper_picks_is_still_there_for_the_compiler(tmp_path):
    text = """
    helper = None

    @triton.jit
    def twice(value):
        return value * 2

    @triton.jit
    def kernel(x):
        tl.store(x, helper(tl.load(x)))

    def run(x):
        global helper
        helper = helper or twice
        kernel[(1,)](x)
    """
    report = report_of(write(tmp_path, text))
    assert not report.findings and report.kernels[0].resources
