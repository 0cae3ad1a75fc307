"""Holds a wrapper against its version in a git revision."""

import ast
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Any

from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Objection, Verdict
from maskwright.judging.old_modules import OldModules
from maskwright.judging.outcomes import Side, side_of
from maskwright.judging.tolerance import Pair, alike, beyond_rounding, difference
from maskwright.launches.families.family import Family
from maskwright.launches.replay import Replayer
from maskwright.model.call import Call
from maskwright.model.job import Revision
from maskwright.runtime.capture.missing import bound_names
from maskwright.workspace.digests import definition
from maskwright.workspace.git import top_of

_GIT_S = 10


class Committed:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._check = replayer, replayer.check

    @cached_property
    def revision(self) -> Revision | None:
        """The job's, or else HEAD's version of this one file, if that has other code."""
        if self._check.job.since:
            return self._check.job.since
        path, source = Path(self._check.job.path), self._check.outline.source
        if path.suffix != ".py" or not top_of(source.path):
            return None
        command = ["git", "-C", str(path.parent), "cat-file", "blob", f"HEAD:./{path.name}"]
        try:
            with self._replayer.session.unguarded():
                shown = subprocess.run(command, capture_output=True, timeout=_GIT_S, check=True)
            text = shown.stdout.decode(source.encoding)
            if text == source.text:
                return None
            tree = ast.parse(text)
        except (OSError, subprocess.SubprocessError, SyntaxError, ValueError):
            return None
        if ast.dump(tree) == ast.dump(self._check.outline.tree):
            return None
        names = tuple(sorted(bound_names(tree)))
        return Revision("HEAD", ((source.path, text),), ((source.path, names),))

    @cached_property
    def _modules(self) -> OldModules:
        assert self.revision
        return OldModules(self.revision, self._check.workspace)

    def side(self, path: str, function: str) -> Side | None:
        """Its definitions are run when it is first called."""
        if not (revision := self.revision):
            return None
        name, modules = function.partition(".")[0], self._modules
        if self._check.job.since and not modules.is_affected(path, name):
            return None
        homes = (path, *revision.homes)
        if not (home := next((p for p in homes if definition(modules.tree(p), name)), None)):
            return None

        def run(call: Call, values: dict[str, Any]) -> Any:
            names = modules.defined(home, name, self._replayer.namespaces[path])
            return side_of(function, names).run(call, values)

        return Side(revision.name, run)


def against_committed(old: Side, hearing: Hearing, family: Family) -> Verdict:
    call = family.call
    inputs = hearing.inputs_for(call, old)._replace(backward=call.gradients is not None)
    ours, theirs = hearing.run(call, inputs), hearing.run(call, inputs, old)
    if ours.failure or theirs.failure:
        return False
    job = hearing.trials.check.job
    edited = dict(job.since.affected) if job.since else {}
    files = {call.path} if job.since else {call.path, job.path}
    kernels = (each.kernel for each in theirs.launches)
    if any(k.place.path in files or k.name in edited.get(k.place.path, ()) for k in kernels):
        return False  # it reached the edited code, through a registry or an import

    def pairs(inputs: Inputs) -> dict[str, Pair]:
        return alike(hearing.run(call, inputs), hearing.run(call, inputs, old))

    for name, one in ours.results.items():
        other = theirs.results.get(name, one)
        if (now := (one.dtype, one.values.shape)) != (then := (other.dtype, other.values.shape)):
            claim = "is {} of shape {}, and at {} is {} of shape {}".format(*now, old.name, *then)
            return Objection("changed-result", name, claim, ours, is_hint=True)
    if found := difference(pairs, inputs):
        claim = "differs from that of the committed version"
        return Objection.of("changed-result", found, claim, f"{old.name} gives", is_hint=True)
    compared = pairs(inputs)
    is_whole = compared.keys() == (theirs.results | theirs.gradient_results).keys()
    is_whole &= bool(compared) and not (ours.gap or theirs.gap)
    return is_whole and not any(beyond_rounding(each).any() for each in compared.values())
