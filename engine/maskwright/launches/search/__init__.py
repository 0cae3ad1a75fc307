"""Goes on from the calls that are known: proves them for all sizes, and tries others like them."""

import itertools
import logging
import time
from collections import deque
from collections.abc import Iterator

from maskwright.ir.locations import code_digest
from maskwright.launches.families.trials import Trials
from maskwright.launches.family import Family
from maskwright.launches.inference import seeds_for
from maskwright.launches.inference.reader import Reader
from maskwright.launches.replay import Replayer
from maskwright.launches.search.examiner import Examiner
from maskwright.launches.search.explorer import Explorer
from maskwright.model.budget import Budget
from maskwright.model.reasons import Reason

_SHARE_OF_TIMEOUT = 0.9
_SEEDS = 2  # of each wrapper

_log = logging.getLogger(__name__)


def search(replayer: Replayer) -> None:
    """Each known call gets a turn, and then another, until nothing is left or time is up."""
    check = replayer.check
    seconds = check.job.settings.timeout_s * _SHARE_OF_TIMEOUT
    trials = Trials(replayer, Budget(seconds), time.monotonic() + 4 * seconds)
    examiner, reader = Examiner(trials), Reader(check.workspace)
    seeds, unseeded = _seeds(replayer)
    turns = deque(Explorer(examiner, reader, family).steps() for family in seeds)

    def guessed() -> Iterator[Reason]:
        for family in seeds_for(replayer, unseeded, time.monotonic() + 4 * seconds):
            steps = Explorer(examiner, reader, family).steps(is_counted=False)
            turns.append(steps)
            yield from itertools.islice(steps, 2)

    turns += [guessed()] if unseeded and check.job.settings.infer else []
    while turns and not trials.spent:
        try:
            check.progress(next(turns[0]))
            turns.rotate(-1)
        except StopIteration:
            turns.popleft()
        except Exception:  # the other calls are still worth trying
            _log.exception("the search failed")
            turns.popleft()
        turns += examiner.unfinished
        examiner.unfinished.clear()


def _seeds(replayer: Replayer) -> tuple[list[Family], set[str]]:
    """A few calls of each wrapper, those of edited kernels first, and the kernels with none."""
    cache, edited = replayer.check.cache, set[str]()
    found: dict[str, list[Family]] = {}
    unseeded = {kernel.name for kernel in replayer.check.results.kernels}
    for checked in itertools.chain(*replayer.check.results.kernels.values()):
        if family := replayer.family_behind(checked):
            unseeded.discard(checked.launch.kernel.name)
            known = found.setdefault(family.call.function, [])
            if len(known) < _SEEDS and all(family.call != other.call for other in known):
                known.append(family)
            if not cache.get(key := f"searched:{code_digest(checked.launch.ir)}"):
                cache.put(key, b"yes")
                edited.add(family.call.function)
    groups = [found[name] for name in sorted(found, key=lambda name: name not in edited)]
    return [each[rank] for rank in range(_SEEDS) for each in groups if rank < len(each)], unseeded
