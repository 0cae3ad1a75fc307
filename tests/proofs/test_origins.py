"""What reaches a launch has an origin that is right at every size on its path, or is pinned."""

import pytest

from maskwright.analysis.proofs.queries import Solver
from maskwright.model.cache import Cache
from maskwright.model.sizes import Size
from support.tracing import floats, traced

TEXT = """
    import math

    @triton.jit(do_not_specialize=["n"])
    def kernel(t, n):
        tl.load(t + n, mask=n < 0)

    def run(x, y):
        (b, m, k), t, n = x.shape, x, 2
        {}
        kernel[(1,)](t, n)
"""
FOLLOWED = [
    *("n = x.numel() // k", "n = len(x) * x.size(-1)", "n = x.stride(0) - y.stride(0)"),
    *("n = triton.cdiv(m, 8)", "n = -(-m // 8) * 8", "n = math.ceil(m / 8)", "n = (m >> 1) & 7"),
    *("n = min(m, 1000) + max(k, 2)", "n = math.prod(x.shape[1:])", "n = divmod(m, 4)[1] ** 2"),
    *("t = x.view(-1, k)", "t = x.reshape(b, -1)", "t = x.flatten(1)", "t = x.permute(2, 0, 1)"),
    *("t = x.transpose(0, 1).contiguous()", "t = x[:, 1:, ::2]", "t = x[0, None, ..., :-1]"),
    *("t = x.unsqueeze(1).expand(-1, m, -1, -1)", "t = x.sum(1, keepdim=True)", "t = x * y[0]"),
    *("t = torch.empty(m, k + 1)", "t = x.new_zeros((k, b))", "t = torch.empty_like(x.mT)"),
    *("t = torch.cat([x, x], 1)", "t = torch.stack([y, y], -1)", "t = x @ y.T", "t = x.half()"),
    *("t = torch.nn.functional.pad(x, (1, 2))", "t = x.chunk(2, 1)[1]", "t = torch.arange(m)"),
    *("t = x.to(torch.float16)", "t = x.cpu().cuda()", "t = y.type_as(x.half())"),
    *("scale = k**-0.5 / math.sqrt(m); n = m", "n = int(m) + int(int(x.stride(0)))"),
    *("print(f'{m} rows'); n = m", "n = {3: 4}.get(m, m)", "t = x.unsqueeze(-1)"),
]
PINNED = [
    *("n = len(range(m))", "n = int(1.5 * m)", "n = int(math.log2(m))", "n = x.nbytes"),
    *("n = len(x[0].unbind(0))", "n = len(y.tolist())", "n = m.bit_length()", "n = m ^ 5"),
    *("n = len(str(m))", "import json; n = len(json.dumps(m))", "n = len({m, k})"),
    *("n = x.shape.numel()", "n = len([row for row in y])", "n = x.cpu().numpy().shape[1]"),
]


def launches_at_other_sizes(folder, statement):
    """Each size is changed in turn, where the path allows it."""
    with traced(folder, TEXT.format(statement), x=floats(3, 22, 10), y=floats(7, 10)) as both:
        trials, family = both
        first = trials.run(family)
        assert first.attempt.error is None
        origins, others = first.attempt.checked[0].launch.origins, []
        for symbol, value in family.values.items():
            wanted = [Size.of(s).equals(n) for s, n in origins.values.items()]
            required = [*family.possible, *origins.path, Size.of(symbol).equals(value * 3 + 1)]
            if values := Solver(Cache()).solve(required, wanted):
                others.append((values, trials.run(family.at(values)).attempt.checked[0].launch))
    return origins, Size.of(first.attempt.checked[0].launch.arguments[1].value), others


@pytest.mark.parametrize("statement", FOLLOWED + PINNED)
def test_origins_predict_the_launch_at_other_sizes(tmp_path, statement):
    origins, first, others = launches_at_other_sizes(tmp_path, statement)
    assert len(others) == 5 or statement in PINNED
    for values, launch in others:
        view, n = launch.views[0], launch.arguments[1].value
        shape, strides, _ = origins.layouts["t"]
        assert tuple(size.value(values) for size in shape) == view.shape
        assert tuple(size.value(values) for size in strides) == view.strides
        assert origins.integers.get("n", first).value(values) == n
