"""Addresses that depend on what the launch, or an earlier one, writes."""

import numpy as np
import pytest

from maskwright.analysis import analyse, execute
from support.engine import check_marks, each_launch, write_script


def test_a_program_reads_back_what_it_wrote(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, cursor):
            mine = cursor + tl.program_id(0)
            for _ in range(3):
                at = tl.load(mine)
                tl.load(x + at)  # safe 6/6
                tl.load(x + at + 1)  # out-of-bounds 6/6
                tl.store(mine, at + 2)
        kernel[(2,)](torch.empty(6), torch.tensor([0, 1]))
        """,
    )


def test_one_order_of_programs_is_no_proof(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, shared):
            tl.load(x + tl.load(shared))  # unknown
            tl.store(shared, 1000, mask=tl.program_id(0) == 1)
        kernel[(2,)](torch.empty(6), torch.tensor([0]))
        """,
    )


def test_slots_from_a_counter_are_bounded_in_every_order(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(group, starts, counts, fits, short):
            mine = tl.load(group + tl.program_id(0) * 4 + tl.arange(0, 4))
            slot = tl.load(starts + mine) + tl.atomic_add(counts + mine, 1)
            tl.store(fits + slot, 1)  # safe 8/8
            tl.store(short + slot, 1)  # out-of-bounds 8/8
        group = torch.tensor([0, 0, 1, 0, 0, 1, 0, 0])
        counts = torch.zeros(2, dtype=torch.int32)
        kernel[(2,)](group, torch.tensor([0, 6]), counts, torch.empty(8), torch.empty(7))
        """,
    )


def test_a_section_under_a_lock_is_proven_with_estimated_counts(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(lock, total):
            while tl.atomic_cas(lock, 0, 1) == 1:  # safe ~4/4
                pass
            if tl.load(lock + 1) == 0:
                tl.store(total + tl.arange(0, 4), 0)  # safe
            else:
                tl.store(total + tl.arange(0, 8), 0)  # out-of-bounds
            tl.atomic_xchg(lock + 1, 1)
            tl.atomic_xchg(lock, 0)  # safe 4/4
        kernel[(4,)](torch.zeros(2, dtype=torch.int32), torch.empty(4))
        """,
    )


def test_waiting_for_a_later_program_does_not_use_up_the_budget(tmp_path):
    source = """
        @triton.jit
        def kernel(flag):
            if tl.program_id(0) == 0:
                while tl.atomic_cas(flag, 1, 1) != 1:
                    pass
            tl.load(flag + tl.atomic_xchg(flag, 1))
        kernel[(2,)](torch.zeros(2, dtype=torch.int32))
        """
    found = []
    each_launch(write_script(tmp_path, source), lambda launch: found.append(analyse(launch, 20)))
    assert [access.verdict for access in found[0].accesses] == ["safe", "safe", "unknown"]
    assert not found[0].out_of_time


DATA = np.array([5, -3, 9, 0, 2, 2, -7, 4], np.int32)
OUTPUTS = {
    "tl.sort(v)": np.sort(DATA),
    "tl.flip(v, 0)": DATA[::-1],
    "tl.cumsum(v, 0, reverse=True)": np.cumsum(DATA[::-1])[::-1],
    "tl.cumprod(v | 1, 0)": np.cumprod(DATA | 1),
    "tl.gather(v, (i * 3) % 8, 0)": DATA[np.arange(8) * 3 % 8],
    "tl.histogram(tl.abs(v) % 8, 8)": np.bincount(abs(DATA) % 8, minlength=8),
    "tl.interleave(*tl.split(tl.reshape(v, (4, 2))))": DATA,
    "tl.xor_sum(v, 0) + tl.argmin(v, 0) + i": np.bitwise_xor.reduce(DATA) + 6 + np.arange(8),
    "tl.umulhi(v.to(tl.uint32), 1 << 31)": DATA.astype(np.uint32) >> 1,
    "tl.floor(v * 0.5)": DATA // 2,
    "libdevice.rint(v * 0.5)": np.rint(DATA * 0.5),
    "(v * 57.0).to(tl.bfloat16)": [284, -171, 512, 0, 114, 114, -400, 228],
    "v.to(tl.float32).to(tl.float8e5).to(tl.float32)": [5, -3, 8, 0, 2, 2, -7, 4],
    "v.to(tl.float32).to(tl.int32, bitcast=True)": DATA.astype(np.float32).view(np.int32),
    "tl.atomic_add(scratch + i % 2, v)": [0, 0, 5, -3, 14, -3, 16, -1],
    "tl.atomic_max(scratch + i * 0, v)": [0, 5, 5, 9, 9, 9, 9, 9],
}


@pytest.mark.parametrize("expression", OUTPUTS)
def test_outputs_are_computed(tmp_path, expression):
    source = f"""
        from triton.language.extra import libdevice
        @triton.jit
        def kernel(out, data, scratch):
            i = tl.arange(0, 8)
            v = tl.load(data + i)
            tl.store(out + i, {expression})
        data = torch.tensor({DATA.tolist()}, dtype=torch.int32)
        kernel[(1,)](torch.empty_like(data), data, torch.zeros_like(data))
        """
    outputs = []

    def compute(launch):
        buffer = launch.views[0].buffer
        outputs.append(execute(launch, buffer, 60))

    each_launch(write_script(tmp_path, source), compute)
    assert outputs[0].known is None
    assert outputs[0].data.view(np.int32).tolist() == list(OUTPUTS[expression])
