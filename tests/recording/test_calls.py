"""Live arguments, described and made again, with plain CPU tensors."""

import pytest
import torch
import triton.language as tl

from maskwright.model.call import Call, Tensor
from maskwright.recording.describe import Describer, Indescribable
from maskwright.recording.rebuild import invoke
from maskwright.recording.spelling import spell_call


def described(**values):
    return Call("/ops.py", "take", Describer(lambda tensor: tensor.numpy()).arguments(values))


def made_again(**values):
    seen = {}
    invoke(described(**values), {"take": lambda **given: seen.update(given)})
    return seen


def layout(tensor):
    size = tensor.untyped_storage().nbytes()
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), size


def test_views_keep_their_layout_and_their_aliasing():
    whole = torch.randn(6, 8)
    given = {
        "rows": whole[2:4],
        "columns": whole.t()[1:],
        "bits": whole.view(torch.uint8)[1, 3:],
        "spread": torch.randn(1).expand(3, 5),
        "empty": torch.randn(0, 4),
    }
    again = made_again(**given)
    assert list(map(layout, again.values())) == list(map(layout, given.values()))
    storages = [tensor.untyped_storage().data_ptr() for tensor in again.values()]
    assert storages[0] == storages[1] == storages[2] != storages[3]


def test_indices_are_kept_and_floats_and_packed_weights_are_not():
    indices = torch.arange(24).reshape(4, 6)[1:, ::2]
    assert made_again(indices=indices)["indices"].equal(indices)
    weights = {"floats": torch.ones(2), "packed": torch.ones(100, 100, dtype=torch.int8)}
    assert [tensor.data for tensor in described(**weights).tensors()] == [None, None]


def test_plain_values_come_back_equal():
    given = {"a": (1, [2.5, None]), "b": {"k": "v"}, "c": torch.bfloat16, "d": tl.float16}
    assert made_again(**given) == given


@pytest.mark.parametrize("value", [object(), torch.nn.Identity(), torch.eye(2).to_sparse()])
def test_objects_are_not_described(value):
    with pytest.raises(Indescribable):
        described(value=value)


def test_a_gradient_keeps_the_stride_of_zero_that_a_sum_gave_it():
    strides = []

    def take(x):
        y = x * 2
        y.register_hook(lambda gradient: strides.append(gradient.stride()))
        return y

    arguments = described(x=torch.ones(3, 4, requires_grad=True)).arguments
    for gradients in ((), (Tensor("float32", (3, 4), (0, 0)),)):
        invoke(Call("/ops.py", "take", arguments, gradients), {"take": take})
    assert strides == [(4, 1), (0, 0)]


def test_spelling():
    call = described(x=torch.ones(4, 6).t(), n=torch.tensor([7, 7]), limit=float("inf"))
    assert spell_call(call) == (
        "take(x=f32[24].as_strided((6, 4), (1, 6)).cpu(), n=i64[2].fill_(7).cpu(), "
        "limit=float('inf'))"
    )
