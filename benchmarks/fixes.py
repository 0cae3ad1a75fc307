"""Strips masks from correct scripts, and compares what the fixes put back with what was there.

    python -m benchmarks.fixes [--bare] [--sites N] SCRIPT...

By default one mask or boundary check goes at a time. With `--bare` all of a script's go at once,
and the variables that held them too, so that each mask must be built anew.
"""

import argparse
import ast
import contextlib
import os
import pickle
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from maskwright.driver.stages import check_file, warm_up
from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings
from maskwright.model.report import Report, Site
from maskwright.workspace.edits import automatic_fixes, compatible, edits_of, patched
from maskwright.workspace.outline import Outline
from maskwright.workspace.text import SourceText

GUARDS = ("mask", "other", "boundary_check", "padding_option")
PATIENCE_S = 120
ROUNDS = 3


def check(path: Path, text: str) -> Report | None:
    """In a child, as scripts leave state behind."""
    path.write_text(text)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        signal.alarm(PATIENCE_S)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        job = Job(str(path), str(path.parent), Settings(infer=False, test_budget_s=0), advice=False)
        try:
            with open(writer, "wb") as pipe:
                pickle.dump(check_file(job, Cache(), lambda report: None), pipe)
        except Exception as error:
            os.write(2, f"{path.name}: {error!r}\n".encode())
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        data = pipe.read()
    os.waitpid(child, 0)
    report: Report | None = pickle.loads(data) if data else None
    return report


def stripped(text: str, sites: list[Site], bare: bool) -> str:
    outline = Outline(SourceText(sites[0].span.path, text))
    spans = {site.span for site in sites}
    for function in outline.functions:
        for access in function.accesses:
            if access.span in spans:
                call = access.node
                call.keywords = [each for each in call.keywords if each.arg not in GUARDS]
                if outline.qualified(call.func).startswith("triton"):
                    del call.args[1 if access.op == "load" else 2 :]
        while bare and drop_unused_tests(function.node):
            pass
    return ast.unparse(outline.tree) + "\n"


def drop_unused_tests(function: ast.FunctionDef) -> bool:
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    for block in (getattr(node, "body", None) for node in ast.walk(function)):
        for at, statement in enumerate(block if isinstance(block, list) else ()):
            match statement:
                case ast.Assign([ast.Name(name)], ast.Compare() | ast.BinOp(op=ast.BitAnd())):
                    if name not in used and "load(" not in ast.unparse(statement):
                        block[at] = ast.Pass()
                        return True
    return False


def trials(script: Path, folder: Path, bare: bool, most: int) -> Iterator[tuple[str, str]]:
    """For each site that the stripping made faulty: how it ended, and a line about it."""
    path, text = folder / script.name, script.read_text()
    before = check(path, text)
    if not before or before.findings:
        return
    partial = [s for s in before.sites if s.verdict == "safe" and s.active_lanes < s.lanes]
    spread = partial[:: max(1, -(-len(partial) // most))]
    for group in [partial] * bool(partial) if bare else [[site] for site in spread]:
        broken = after = check(path, stripped(text, group, bare))
        for _ in range(ROUNDS):
            if after and (fixes := compatible(automatic_fixes(after.findings))):
                after = check(path, patched(SourceText.read(str(path)), edits_of(fixes)))
        if not broken or not after or len(after.sites) != len(before.sites):
            yield "failed", script.name
            continue
        source = SourceText.read(str(path))
        for old, faulty, new in zip(before.sites, broken.sites, after.sites, strict=True):
            if old in group and faulty.verdict == "out-of-bounds":
                same = "same lanes" if new.active_lanes == old.active_lanes else "other lanes"
                was = " ".join(SourceText("", text).excerpt(old.span).split())
                said = [f.message.splitlines()[-1] for f in after.findings if f.span == new.span]
                now = said[0] if said else source.excerpt(new.span)
                counts = f"{old.active_lanes} -> {new.active_lanes}"
                line = f"{script.name}:{old.span.line} ({counts})\n    {was}\n    {now}"
                yield same if new.verdict == "safe" else "no fix", line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="+", type=Path)
    parser.add_argument("--bare", action="store_true")
    parser.add_argument("--sites", type=int, default=4, help="the most to strip in each script")
    options = parser.parse_args()
    warm_up()
    totals, started = Counter[str](), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        for script in options.scripts:
            for outcome, line in trials(
                script, Path(folder).resolve(), options.bare, options.sites
            ):
                totals[outcome] += 1
                print(f"{outcome}: {line}", flush=True)
    print(f"{dict(totals)} in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
