"""Generated launches: the engine's verdicts and counts are those that a GPU counted."""

import gzip
import json
import random
from collections import Counter, defaultdict
from pathlib import Path

from support.brute_force import Count
from support.judge import EXAMPLES, assert_agrees, launches_of
from support.random_kernels import Case

TABLE = Path(__file__).with_name("measured") / "launches.jsonl.gz"
ROWS = [json.loads(line) for line in gzip.decompress(TABLE.read_bytes()).splitlines()]


def _tuples(value):
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def test_the_engine_agrees_with_the_gpu(tmp_path):
    verdicts = Counter()
    for row in random.Random(0).sample(ROWS, min(EXAMPLES, len(ROWS))):
        given = {name: _tuples(value) for name, value in row["case"].items()}
        case = Case(**given | {"table": row["case"]["table"]})
        for launch, counts in zip(launches_of(tmp_path, case), row["counts"], strict=True):
            truth = defaultdict(Count, {int(line): Count(*each) for line, each in counts.items()})
            print(case.source + case.driver())  # shown if the next line fails
            verdicts.update(assert_agrees(launch, truth))
    assert verdicts["unknown"] < verdicts.total() / 10
