"""What a recording holds for one file of kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from maskwright.model.call import Call


@dataclass(frozen=True)
class Stamp:
    """The host code of a function or a file, as it was."""

    path: str
    function: str  # empty for the whole file
    digest: str


@dataclass(frozen=True)
class KernelLaunch:
    kernel: str
    traits: frozenset[str]  # what sets it apart, such as "HAS_BIAS=True" or "N ragged"
    call: Call | None = None  # the launch itself, with its grid
    launcher: Stamp | None = None  # the code that worked out that grid and those arguments


@dataclass(frozen=True)
class Entry:
    """One call into a wrapper, with the launches that it made of one file's kernels."""

    origin: str  # the command or the test
    call: Call | None  # None where no wrapper could be described
    launches: tuple[KernelLaunch, ...]
    stamps: tuple[Stamp, ...] = ()  # the files through which a test made the call

    @property
    def kernels(self) -> set[str]:
        return {launch.kernel for launch in self.launches}

    @property
    def features(self) -> set[tuple[str, str]]:
        return {(each.kernel, trait) for each in self.launches for trait in ("", *each.traits)}


@dataclass(frozen=True)
class Recording:
    path: str  # the file of the kernels
    entries: tuple[Entry, ...] = ()
    searched: str = ""  # in the cache of tests: a digest of what the last whole search rested on
    outcome: str = ""  # likewise: why that search left kernels without a launch


def merged(entries: Iterable[Entry]) -> list[Entry]:
    """Join the entries of one call, such as those of its forward and backward passes."""
    joined: list[Entry] = []
    for entry in entries:
        at = next((at for at, other in enumerate(joined) if _same_call(entry, other)), None)
        if at is None:
            joined.append(entry)
            continue
        earlier = joined[at]
        joined[at] = replace(
            earlier,
            call=entry.call if entry.call and entry.call.gradients is not None else earlier.call,
            launches=(*earlier.launches, *(x for x in entry.launches if x not in earlier.launches)),
            stamps=tuple(dict.fromkeys((*earlier.stamps, *entry.stamps))),
        )
    return joined


def _same_call(one: Entry, other: Entry) -> bool:
    if one.call is None or other.call is None:
        return one.call is other.call and one.launches == other.launches
    return replace(one.call, gradients=None) == replace(other.call, gradients=None)
