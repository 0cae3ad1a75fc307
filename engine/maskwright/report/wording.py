"""Phrases that several messages share."""

from collections.abc import Iterable

from maskwright.launch import Launch, View

TIMED_OUT = (
    "the code was still running here after {} s, and was stopped\n"
    "if it needs longer, raise `timeout_s` in [tool.maskwright]"
)


def reason_from(message: str) -> str:
    """Why a kernel was not checked, from the finding that stands where the check stopped."""
    return message.partition("\n")[0].replace(" here", "", 1)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def tensor_phrase(view: View) -> str:
    return f"{view.name}: {view.dtype}[{listed(view.shape)}]"


def grid_rank(launch: Launch) -> int:
    return max((axis + 1 for axis, size in enumerate(launch.grid) if size != 1), default=1)


def config_phrase(launch: Launch) -> str:
    """The autotune config, or else the constants that shape the tiles."""
    if launch.config:
        return launch.config
    sizes = {n: v for n, v in launch.constants.items() if type(v) is int and v > 1}
    return ", ".join(f"{name}={value}" for name, value in sizes.items())


def launch_phrase(launch: Launch) -> str:
    grid = f"grid {launch.grid[: grid_rank(launch)]}"
    config = config_phrase(launch)
    return f"{grid}, {config}" if config else grid
