"""Each kind of access and of tensor, with the right verdicts and counts marked in place."""

import pytest
import triton

from support.engine import check, check_marks


def test_every_atomic_is_one_access(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(ints, floats, n):
            i = tl.arange(0, 8)
            v = tl.load(floats + i, mask=i < n)  # safe 5/8
            tl.atomic_max(floats + i, v, mask=i < n)  # safe 5/8
            tl.atomic_min(floats + i, v)  # out-of-bounds 8/8
            tl.atomic_add(floats + i, v, mask=i <= n)  # out-of-bounds 6/8
            tl.atomic_and(ints + i, 1, mask=i < n)  # safe 5/8
            tl.atomic_or(ints + i - 1, 1, mask=i < n)  # out-of-bounds 5/8
            tl.atomic_xor(ints + 4, 1)  # safe 1/1
            tl.atomic_xchg(ints + n, 1)  # out-of-bounds 1/1
            tl.atomic_cas(ints + i, i, i)  # out-of-bounds 8/8
        kernel[(1,)](torch.zeros(5, dtype=torch.int32), torch.empty(5), 5)
        """,
    )


@pytest.mark.skipif(triton.__version__ >= "3.9", reason="Triton 3.9 has no block pointers")
def test_block_pointers_advance_through_loops_and_branches(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(x, rows, columns):
            top = tl.program_id(0) * 8
            p = tl.make_block_ptr(x, (rows, columns), (columns, 1), (top, 0), (8, 8), (1, 0))
            for _ in range(tl.cdiv(columns, 8)):
                tile = tl.load(p, boundary_check=(0, 1))  # safe 200/384
                tl.store(p, tile, boundary_check=(1,))  # out-of-bounds 320/384
                p = tl.advance(p, (0, 8))
            if top == 0:
                p = tl.advance(p, (-4, -8))
            tl.load(p, boundary_check=(0, 1))  # safe 16/128
        kernel[(2,)](torch.empty(10, 20), 10, 20)
        """,
    )


def test_descriptors_from_the_host_and_the_kernel(tmp_path):
    check_marks(
        tmp_path,
        """
        from triton.tools.tensor_descriptor import TensorDescriptor
        @triton.jit
        def kernel(given, too_tall, x, rows):
            top = tl.program_id(0) * 16
            tile = given.load([top, 0])  # safe 320/512
            given.atomic_add([top - 8, 0], tile)  # safe 320/512
            too_tall.store([top, 0], tile)  # out-of-bounds 512/512
            own = tl.make_tensor_descriptor(x, [rows, 16], [16, 1], [1, 16])
            own.gather(tl.arange(0, 8) * 3, 0)  # safe 224/256
        x = torch.empty(20, 16, device="cuda")
        too_tall = TensorDescriptor(x, [32, 16], [16, 1], [16, 16])
        kernel[(2,)](TensorDescriptor.from_tensor(x, [16, 16]), too_tall, x, 20)
        """,
    )


def test_only_a_views_own_elements_are_in_bounds(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(sliced, every_other, expanded, windows, empty):
            r, c = tl.arange(0, 4)[:, None], tl.arange(0, 8)[None, :]
            tl.load(sliced + r * 16 + c)  # safe
            tl.load(sliced + r * 8 + c)  # out-of-bounds
            tl.load(every_other + 2 * c)  # safe
            tl.load(every_other + c)  # out-of-bounds
            tl.load(expanded + r * 0 + c)  # safe
            tl.load(expanded + r * 8 + c)  # out-of-bounds
            tl.load(windows + r * 4 + c)  # safe
            tl.load(empty + c, mask=c < 0)  # safe 0/8
            tl.load(empty)  # out-of-bounds
        x = torch.empty(4, 16)
        kernel[(1,)](x[:, 4:12], x[0, ::2], torch.empty(8).expand(4, 8), x.view(-1).unfold(0, 8, 4),
                     torch.empty(0))
        """,
    )
    assert [f.severity for f in report.findings] == ["warning", "warning", "error", "error"]


def test_a_cast_changes_the_width_of_the_access(tmp_path):
    report = check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(raw):
            words = raw.to(tl.pointer_type(tl.int32))
            tl.load(words + tl.arange(0, 2))  # safe
            tl.load(words + 2)  # out-of-bounds
            moved = (raw.to(tl.int64) + 8).to(tl.pointer_type(tl.int16))
            tl.load(moved)  # safe
            tl.load(moved + 1)  # out-of-bounds
        kernel[(1,)](torch.empty(10, dtype=torch.int8))
        """,
    )
    assert report.sites[0].bytes == 8
    assert "4 bytes at element 8 of `raw`, 2 of them past its end" in report.findings[0].message


def test_an_address_from_a_table_stays_tied_to_its_own_tensor(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(table, stranger):
            address = tl.load(table + tl.program_id(0))
            tl.load(address.to(tl.pointer_type(tl.float32)) + tl.arange(0, 8))  # safe 16/16
            in_the_next = (address + 32).to(tl.pointer_type(tl.float32))
            tl.load(in_the_next, tl.program_id(0) == 0)  # out-of-bounds
            tl.load(tl.load(stranger).to(tl.pointer_type(tl.float32)))  # unknown
        first, second = torch.empty(16).split(8)
        kernel[(2,)](torch.tensor([first.data_ptr(), second.data_ptr()]), torch.tensor([4096]))
        """,
    )


def test_each_choice_of_tensor_is_held_to_its_own_size(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(short, long):
            p, n = short, 4
            if tl.program_id(0) > 0:
                p, n = long, 8
            i = tl.arange(0, 8)
            tl.load(p + i, mask=i < n)  # safe 20/24
            tl.load(p + i)  # out-of-bounds 24/24
            tl.load(tl.where(i < 4, short + i, long + i))  # safe 24/24
        kernel[(3,)](torch.empty(4), torch.empty(8))
        """,
    )


def test_nested_accesses_are_told_apart(tmp_path):
    report = check(
        tmp_path,
        """
        class Indented:
            @triton.jit
            def kernel(x, index):
                tl.load(x + tl.load(index)); tl.load(tl.load(index) - 9 + x)
                tl.store(x, tl.load(x + 4))
                tl.load(x + 4, tl.load(index) > 0)
        Indented.kernel[(1,)](torch.empty(4), torch.tensor([9]))
        """,
    )
    faulty = [(site.span.line, site.span.column) for site in report.sites if site.verdict != "safe"]
    assert faulty == [(8, 9), (9, 21), (10, 9)]
    assert len(report.sites) == 8


def test_a_raw_address_as_an_argument(tmp_path):
    check_marks(
        tmp_path,
        """
        @triton.jit
        def kernel(typed: tl.pointer_type(tl.float32), number):
            i = tl.arange(0, 8)
            tl.store(typed + i, 1.0)  # safe 8/8
            tl.store(typed + i + 1, 1.0)  # out-of-bounds 8/8
            tl.store(number.to(tl.pointer_type(tl.float32)) + i, 1.0)  # safe 8/8
        x = torch.empty(8)
        kernel[(1,)](x.data_ptr(), x.data_ptr())
        """,
    )


def test_gluon_kernels(tmp_path):
    report = check_marks(
        tmp_path,
        """
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl
        from triton.experimental.gluon.language.nvidia.ampere import async_copy
        from triton.experimental.gluon.language.nvidia.hopper import tma
        from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
        copy_in = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared
        copy_out = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global
        @gluon.jit
        def kernel(x, described, n):
            both: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
            r = gl.arange(0, 16, gl.SliceLayout(1, both))[:, None]
            c = gl.arange(0, 32, gl.SliceLayout(0, both))[None, :]
            tile = gl.load(x + r * 32 + c, mask=r < n)  # safe 320/512
            gl.store(x + r * 32 + c, tile + gl.sum(tile, 1)[:, None])  # out-of-bounds 512/512
            shared = gl.allocate_shared_memory(gl.float32, [16, 32], described.layout)
            copy_in(shared, x + r * 32 + c, r < n)  # safe 320/512
            gl.load(x + shared.load(both).to(gl.int32))  # unknown
            copy_out(described, [0, 0], shared)  # safe 320/512
        x = torch.empty(10, 32, device="cuda")
        layout = gl.NVMMASharedLayout.get_default_for([16, 32], gl.float32)
        kernel[(1,)](x, TensorDescriptor.from_tensor(x, [16, 32], layout), 10)
        """,
    )
    assert "ttg.local_load" in str(report.sites[-2].reason)
    assert len(report.sites) == 5
