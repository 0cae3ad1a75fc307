"""What a worker is asked to do."""

from dataclasses import dataclass, field

from maskwright.settings import Settings


@dataclass(frozen=True)
class Job:
    path: str  # absolute, with links resolved
    root: str  # the project's folder
    settings: Settings = field(default_factory=Settings)
    fixes: bool = True  # look for fixes once the verdicts are out
    advice: bool = True  # run the checks beyond bounds once the verdicts are out
    prompt: bool = True  # someone waits for the first verdicts, so guess while tests are pending
