"""Where the engine claims to know a result, it is the one that a GPU gave."""

from pathlib import Path

import numpy as np
import pytest

from maskwright.analysis import execute
from maskwright.model.launch import Contents
from support import expressions
from support.engine import each_launch, write_script

MEASURED = np.load(Path(__file__).with_name("measured") / "expressions.npz")
BITS = dict(zip(MEASURED["keys"].tolist(), MEASURED["bits"], strict=True))


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    """By key: the engine's output, and which lanes of it are known."""
    found = []

    def run(launch):
        out = launch.views[-1]
        after = execute(launch, out.buffer, 60)
        if not isinstance(after, Contents):
            after = Contents(
                np.zeros(out.buffer.nbytes, np.uint8), np.zeros(out.buffer.nbytes, bool)
            )
        known = np.ones(expressions.LANES, bool) if after.known is None else after.known[::8]
        found.append((after.data.view(out.dtype), known))

    calls = (f"run(kernel_{at}, *{expressions.ROWS[key][1:]})\n" for at, key in enumerate(BITS))
    source = expressions.script(BITS) + "".join(calls)
    each_launch(write_script(tmp_path_factory.mktemp("expressions"), source), run)
    return dict(zip(BITS, found, strict=True))


def differing_lanes(key, values, known):
    real = BITS[key].view(values.dtype)
    if values.dtype == np.int64:
        return np.flatnonzero(known & (values != real))
    return np.flatnonzero(
        known
        & ~np.isclose(
            values, real, rtol=1e-2 if "bfloat" in key else 1e-5, atol=1e-6, equal_nan=True
        )
    )


def test_known_results_are_those_of_the_gpu(computed):
    wrong = {key: differing_lanes(key, *found)[:4].tolist() for key, found in computed.items()}
    assert {key: lanes for key, lanes in wrong.items() if lanes} == {}


def test_most_results_are_known(computed):
    assert np.mean([known for _, known in computed.values()]) > 0.9
