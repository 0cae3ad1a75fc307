"""Limits Z3 by its own steps, so that a busy machine gives the same answers as an idle one."""

import z3

_STEPS_PER_S = 3_000_000


def limit(solver: z3.Solver, seconds: float) -> None:
    """Give each query about the steps that it takes in so long."""
    solver.set(rlimit=max(1, min(int(seconds * _STEPS_PER_S), 1 << 31)))
