"""Replays the project's recordings."""

import os
from dataclasses import replace

from maskwright.adapter.values.history import NEVER_WRITTEN
from maskwright.analysis.facts import AccessFacts
from maskwright.launch import Place
from maskwright.recording import format
from maskwright.recording.calls import Call
from maskwright.recording.entries import Entry, Stamp
from maskwright.recording.spelling import spell_call
from maskwright.recording.stamps import host_digest
from maskwright.recording.store import Store
from maskwright.report.model import LaunchSource
from maskwright.sources.examples import suggest_examples
from maskwright.sources.replay import Attempt, Replayer, brief

_AGAIN = "record again with `maskwright record -- COMMAND`"
_NOT_KEPT = "were not kept with the call"
_RANDOM_FLOATS = "an address depends on float values, which are not kept with a call"


def replay_recording(replayer: Replayer) -> None:
    run = replayer.run
    store = Store.of_project(run.job.root)
    if (file := store.locate(run.job.path)) is None:
        return
    name = os.path.relpath(file, run.job.root)
    try:
        entries = store.read(run.job.path).entries
    except format.Damaged as damage:
        run.report("damaged-recording", "warning", f"the recording {name} {damage}\n{_AGAIN}", None)
        return
    settled = {kernel.name for kernel in run.reached}
    for number, entry in enumerate(entries, 1):
        if entry.kernels <= settled:
            continue
        run.progress(f"replaying recorded call {number} of {len(entries)}")
        if problem := replay_entry(replayer, entry, "recorded"):
            lines = [f.node.lineno for f in run.outline.functions if f.name in entry.kernels]
            place = Place(run.job.path, min(lines, default=1))
            message = f"the recording {name} is stale: {problem}\n{_AGAIN}"
            run.report("stale-recording", "warning", message, place)


def replay_entry(replayer: Replayer, entry: Entry, source: LaunchSource) -> str:
    """Make the call again, or else its launches. Returns what no longer fits, if anything."""
    problem = ""
    if entry.call:
        attempt = replayer.attempt(entry.call, source, label=_label(entry, entry.call))
        _keep(replayer, attempt)
        if attempt.refused or (attempt.error is None and attempt.checked):
            return ""
        problem = "no longer launches a kernel of this file"
        if attempt.error:
            problem = f"now fails with {brief(attempt.error)}"
        problem = f"the call of `{entry.call.function}` {problem}"
        made = {checked.launch.kernel.name for checked in attempt.checked}
        entry = replace(entry, launches=tuple(x for x in entry.launches if x.kernel not in made))
    replayed = set()
    for launch in entry.launches:
        if not (launch.call and launch.launcher and is_current(replayer, launch.launcher)):
            problem = problem or f"the code that launches `{launch.kernel}` has changed"
            continue
        attempt = replayer.attempt(launch.call, source, label=_label(entry, launch.call))
        _keep(replayer, attempt)
        if attempt.error and not attempt.refused:
            problem = problem or brief(attempt.error)
        else:
            replayed.add(launch.kernel)
    return "" if replayed >= entry.kernels else problem


def is_current(replayer: Replayer, stamp: Stamp) -> bool:
    run = replayer.run
    text = run.files.text(stamp.path) if os.path.isfile(stamp.path) else None
    if text is None:
        return stamp.path != run.job.path and not stamp.digest
    key = f"host:{text.digest}:{stamp.function}"
    if (digest := run.memo.get(key)) is None:
        outline = run.files.outline(stamp.path)
        digest = host_digest(outline, stamp.function).encode() if outline else b""
        run.memo.put(key, digest)
    return digest.decode() == stamp.digest


def _keep(replayer: Replayer, attempt: Attempt) -> None:
    lost = any(tensor.holds_indices and tensor.data is None for tensor in attempt.call.tensors())

    def reword(access: AccessFacts) -> AccessFacts:
        return (
            replace(access, reason=access.reason.replace(NEVER_WRITTEN, _NOT_KEPT))
            if lost
            else access
        )

    for checked in attempt.checked:
        checked.facts = replace(checked.facts, accesses=tuple(map(reword, checked.facts.accesses)))
        views = checked.launch.views
        invented = any("float" in views[index].dtype for index in checked.facts.read)
        replayer.keep(replace(attempt, checked=[checked]), _RANDOM_FLOATS if invented else "")
    replayer.keep_refusals(attempt)
    suggest_examples(replayer, attempt)


def _label(entry: Entry, call: Call) -> str:
    return f"{spell_call(call)}, from {entry.origin}" if entry.origin else spell_call(call)
