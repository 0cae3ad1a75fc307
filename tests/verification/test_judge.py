"""The comparison of `maskwright verify`, with NumPy in the GPU's place."""

import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from maskwright.cli import verify
from maskwright.model.gpu_run import GpuRun
from maskwright.model.launch import Unavailable
from maskwright.model.reasons import Why
from maskwright.verification.judge import judge
from maskwright.verification.reproducer import stage_at_fault
from support.advice import write
from support.engine import each_launch

ROLL = """
    @triton.jit
    def roll(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + SOURCE, at < n)
        tl.store(out + at, RESULT, at < n)

    roll[(4,)](torch.arange(1.0, 201).cuda(), torch.zeros(200).cuda(), 200, BLOCK=64)
"""
ROLLED = np.roll(np.arange(1, 201, dtype=np.float32), -1)


def gpu_run(folder, written, source="(at + 1) % n", result="value"):
    runs = []

    def keep(launch):
        ttgir = launch.compiler.assembly("ttgir")["ttgir"]
        for view in launch.views:
            view.buffer.contents()
            view.buffer.freeze()
            view.buffer.fetch = partial(Unavailable, Why.RELEASED())
        x, out = (view.buffer for view in launch.views)
        after = {x: x.fetched.data, out: written.view(np.uint8)}
        runs.append(GpuRun(replace(launch, compiler=None), after, "module {}", ttgir, {}, "a GPU"))

    each_launch(str(write(folder, ROLL.replace("SOURCE", source).replace("RESULT", result))), keep)
    return runs[0]


def spoiled(values, at, by):
    return values + np.float32(by) * (np.arange(len(values)) == at)


def test_equal_results_agree(tmp_path):
    assert judge(gpu_run(tmp_path, ROLLED)).outcome == "agree"


def test_rounding_is_allowed_for_only_where_the_kernel_rounds(tmp_path):
    near = spoiled(ROLLED * 3, 7, 1e-4)
    assert judge(gpu_run(tmp_path, near, result="value * 3")).outcome == "agree"
    assert judge(gpu_run(tmp_path, spoiled(ROLLED, 7, 1e-4))).outcome == "compiler"


@pytest.mark.parametrize("error", [5, np.nan])
def test_one_wrong_element_is_laid_on_the_compiler(tmp_path, error):
    written = ROLLED * 3
    written[63] += error
    judgement = judge(gpu_run(tmp_path, written, result="value * 3"))
    assert judgement.outcome == "compiler"
    assert judgement.lines[0].startswith("`out[63]` is")
    assert judgement.lines[0].endswith("195 by the code; 1 of 200 elements differ")


def test_a_finding_lays_it_on_the_kernel(tmp_path):
    judgement = judge(gpu_run(tmp_path, spoiled(ROLLED, 3, 5), source="at + 1"))
    assert judgement.outcome == "kernel"
    assert judgement.lines[1].startswith("out-of-bounds: the load on line")


@pytest.mark.parametrize(
    ("right_with", "words"),
    [
        ("DISABLE_PTXAS_OPT", "`ptxas` are suspect"),
        ("DISABLE_LLVM_OPT", "LLVM are suspect"),
        ("", "run alone"),
        (None, "with optimisation off too"),
    ],
)
def test_the_stage_is_named(right_with, words):
    assert words in stage_at_fault(lambda switch: switch == right_with)


def test_a_report_writes_a_reproducer(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(verify, "rerun", lambda folder, switch: switch == "DISABLE_PTXAS_OPT")
    runs = gpu_run(tmp_path, ROLLED), gpu_run(tmp_path, spoiled(ROLLED, 7, 1)), "too_large"
    files = [tmp_path / f"{number}.run" for number in range(len(runs))]
    for file, run in zip(files, runs, strict=True):
        file.write_bytes(pickle.dumps(run))
    assert verify.report(files, tmp_path / "out")
    printed = capsys.readouterr().err
    assert "3 launches: 1 agree, in 1 the compiler is suspect, 1 too large" in printed
    data = torch.load(tmp_path / "out/roll-1/data.pt")
    assert data["expected"].tolist() == ROLLED.tolist()
    assert data["arguments"][2] == 200
    assert "maskwright" not in (tmp_path / "out/roll-1/reproduce.py").read_text()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_with_no_gpu_it_says_so_and_runs_nothing(tmp_path):
    command = [sys.executable, "-m", "maskwright", "verify", "--", "touch", tmp_path / "ran"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "needs a GPU" in done.stderr) == (2, True)
    assert not (tmp_path / "ran").exists()


def test_what_is_left_of_a_sum_that_cancels_is_noise(tmp_path):
    noise = np.full(200, 3e-6, np.float32)
    result = "value - (at + 1) % n - 1"
    assert judge(gpu_run(tmp_path, noise, result=result)).outcome == "agree"
    assert judge(gpu_run(tmp_path, noise + 0.1, result=result)).outcome == "compiler"
