"""The settings of `[tool.maskwright]`, shared by the command line and the editor."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    target: str = "sm_90"
    timeout_s: float = 30.0  # for running one file's code
    memory_mb: int = 8192  # resident memory of the process that runs it
    analysis_budget_s: float = 2.0  # for each launch
    test_budget_s: float = 60.0  # for the project's tests, for each file; 0 turns them off
    infer: bool = True
    enable: tuple[str, ...] = ()  # codes that are off by default
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
