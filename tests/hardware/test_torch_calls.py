"""The stand-in GPU gives the shapes, types, strides and aliases that a real one gave."""

import gzip
import json
import re
from pathlib import Path

import pytest

from maskwright.model.cache import Cache
from maskwright.model.job import Job
from maskwright.runtime.capture.session import Listener, capturing
from maskwright.runtime.tensors import tracker
from support import torch_calls

TABLE = Path(__file__).with_name("measured") / "torch_calls.jsonl.gz"
CALLS = [json.loads(line) for line in gzip.decompress(TABLE.read_bytes()).splitlines()]
KNOWN = re.compile(
    r"^fft\.|svd|eig|pinv|matrix_exp|ldexp|mvlgamma|trace|nonzero_static|__rmod__|conv_transpose"
    r"|native_batch_norm|rms_norm|scaled_dot_product|_attention_forward"
)


def differences(folder):
    """By function: each call that differs, and what it gave here."""
    found = {}
    with capturing(Listener(), Job(str(folder / "any.py"), str(folder)), Cache()):
        for call in CALLS:
            try:
                given = torch_calls.outcome(call)
            except Exception as error:
                given = repr(error)
            if given != call["gives"]:
                found.setdefault(call["function"], []).append((call, given))
    return found


@pytest.mark.parametrize("deferred", [False, True])
def test_only_the_known_functions_differ(tmp_path, monkeypatch, deferred):
    for name in ("_FLOATS_NOW_S", "_RANDOM_NOW_S", "_INDICES_NOW_S") if deferred else ():
        monkeypatch.setattr(tracker, name, -1)
    found = differences(tmp_path)
    assert {name: calls[0] for name, calls in found.items() if not KNOWN.search(name)} == {}
    assert sum(map(len, found.values())) < len(CALLS) / 40
