"""How much of a library Maskwright checks, unedited and with no GPU.

    python benchmarks/coverage.py CHECKOUT FOLDER...               coverage, findings and reasons
    python benchmarks/coverage.py CHECKOUT FOLDER... --no-tests    by inference alone
    python benchmarks/coverage.py CHECKOUT FOLDER... --unmask 30   remove masks, on a copy
    python benchmarks/coverage.py CHECKOUT FILE --saves 10         time warm saves, on a copy

Folders are relative to the checkout. What the library imports must be installed.
"""

import argparse
import ast
import asyncio
import itertools
import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from maskwright.driver.opening import find_project
from maskwright.model.job import Job
from maskwright.model.report import Report, Site, Span
from maskwright.worker.client import Worker
from maskwright.workspace.outline import Outline
from maskwright.workspace.text import SourceText

_BOUNDS = ("out-of-bounds", "offset-overflow")


class Checker:
    def __init__(self, options: argparse.Namespace) -> None:
        self.worker = Worker()
        self._options = options

    def job(self, path: Path) -> Job:
        project = find_project(str(path.parent))
        settings = replace(project.settings, infer=not self._options.no_inference)
        if self._options.no_tests:
            settings = replace(settings, test_budget_s=0)
        prompt = bool(self._options.saves)
        return Job(str(path), project.root, settings, fixes=False, advice=False, prompt=prompt)

    async def check(self, path: Path) -> Report:
        started = time.monotonic()
        report = await self.worker.check(self.job(path))
        checked = sum(kernel.launches > 0 for kernel in report.kernels)
        spent = time.monotonic() - started
        print(f"{path}: {checked} of {len(report.kernels)}, {spent:.1f} s", file=sys.stderr)
        return report


def kernel_files(checkout: Path, options: argparse.Namespace) -> list[Path]:
    found = []
    for place in (checkout / folder for folder in options.folders):
        pattern = "*.py" if options.top_level else "**/*.py"
        found += sorted(place.glob(pattern)) if place.is_dir() else [place]
    return [path for path in found if "triton" in path.read_text(errors="replace")]


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


async def coverage(checker: Checker, checkout: Path, files: list[Path]) -> None:
    def where(span: Span) -> str:
        return f"{os.path.relpath(span.path, checkout)}:{span.line}"

    sources: Counter[str] = Counter()
    verdicts: Counter[str] = Counter()
    for path in files:
        report = await checker.check(path)
        # A kernel in another file that calls a helper here is counted with its own file.
        sites = [site for site in report.sites if site.span.path == str(path)]
        sources.update(kernel.source for kernel in report.kernels)
        verdicts.update(site.verdict for site in sites)
        for each in report.findings:
            message = each.message.replace("\n", "\n    ")
            print(f"{each.severity} {each.code} {where(each.span)}: {message}")
        for kernel in (kernel for kernel in report.kernels if not kernel.launches):
            print(f"unchecked {where(kernel.span)} {kernel.name}: {kernel.reason}")
        for site in (site for site in sites if site.verdict == "unknown"):
            print(f"unknown {where(site.span)}: {site.reason}")
        sys.stdout.flush()
    print(f"\nkernels checked: {share(sources.total() - sources['none'], sources.total())}")
    for source, count in sources.most_common():
        print(f"  {source}: {count}")
    reached = verdicts.total() - verdicts["unreached"]
    print(f"sites reached: {share(reached, verdicts.total())}")
    print(f"sites decided: {share(reached - verdicts['unknown'], reached)}")
    print(f"  out of bounds: {verdicts['out-of-bounds']}")


def without_mask(outline: Outline, site: Site) -> str | None:
    """The file's text with one access unmasked, and every line where it was."""
    calls = (a.node for f in outline.functions for a in f.accesses if a.span == site.span)
    call = next(calls, None)
    if call is None:
        return None
    guards = ("mask", "other", "boundary_check", "padding_option")
    kept = [keyword for keyword in call.keywords if keyword.arg not in guards]
    bare = ast.Call(call.func, call.args[: 1 if site.op == "load" else 2], kept)
    if ast.unparse(bare) == ast.unparse(call):
        return None
    source, span = outline.source, site.span
    start, end = (
        source.offset(span.line, span.column),
        source.offset(span.end_line, span.end_column),
    )
    text = ast.unparse(bare)[:-1] + "\n" * (span.end_line - span.line) + ")"
    return source.text[:start] + text + source.text[end:]


def needs_its_mask(site: Site) -> bool:
    """Some launch masks lanes off while it runs to the very end of the tensor.

    That is judged from the unedited file, and not from what is reported afterwards.
    """
    for row in site.rows:
        shape = re.search(r"\[([\d, ]+)\]$", row.tensor)
        if shape and row.touched and row.active_lanes < row.lanes:
            numel = 1
            for size in shape[1].split(", "):
                numel *= int(size.replace(",", ""))
            if row.touched[1] == numel - 1:
                return site.verdict == "safe"
    return False


async def unmask(checker: Checker, checkout: Path, files: list[Path], count: int) -> None:
    chance = random.Random(0)
    files = chance.sample(files, min(count, len(files)))
    groups = []
    for path in files:
        report = await checker.check(path)
        if report.kernels:
            outline = Outline(SourceText.read(str(path)))
            own = [s for s in report.sites if s.span.path == str(path) and needs_its_mask(s)]
            edits = [(path, s, text) for s in own if (text := without_mask(outline, s))]
            groups.append(chance.sample(edits, len(edits)))
    spread = [edit for turn in itertools.zip_longest(*groups) for edit in turn if edit][:count]
    found = 0
    for path, site, text in spread:
        original = path.read_bytes()
        path.write_text(text)
        report = await checker.check(path)
        path.write_bytes(original)
        here = [f for f in report.findings if f.span.line == site.span.line and f.code in _BOUNDS]
        after = [f"{s.verdict} {s.reason}" for s in report.sites if s.span.line == site.span.line]
        found += bool(here)
        outcome = here[0].severity if here else f"MISSED: {after}"
        print(f"{path.relative_to(checkout)}:{site.span.line}: {outcome}", flush=True)
    print(f"\nremoved masks reported: {share(found, len(spread))}")


async def saves(checker: Checker, path: Path, count: int) -> None:
    """Each save adds a statement to the first kernel, so that it is lowered afresh."""
    for _ in range(2):
        await checker.check(path)
    lines = path.read_text().splitlines(keepends=True)
    last = Outline(SourceText.read(str(path))).functions[0].node.body[-1]
    times = []
    for number in range(count):
        await asyncio.sleep(1)  # the worker prepares between saves, as it does in an editor
        added = f"{' ' * last.col_offset}edited = tl.program_id(0) + {number}\n"
        path.write_text("".join([*lines[: last.lineno - 1], added, *lines[last.lineno - 1 :]]))
        times.append(await _time_to_verdicts(checker, path))
    print(f"save to verdicts: median {statistics.median(times):.3f} s, least {min(times):.3f} s")


async def _time_to_verdicts(checker: Checker, path: Path) -> float:
    started, moments = time.monotonic(), []

    def note(report: Report) -> None:
        if report.stage != "launching":
            moments.append(time.monotonic())

    note(await checker.worker.check(checker.job(path), note))
    return moments[0] - started


def _parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--top-level", action="store_true", help="leave out subfolders")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--no-inference", action="store_true")
    parser.add_argument("--unmask", type=int, metavar="COUNT")
    parser.add_argument("--saves", type=int, metavar="COUNT")
    return parser.parse_args()


async def main(options: argparse.Namespace, scratch: Path) -> None:
    checkout, checker = options.checkout.resolve(), Checker(options)
    if options.unmask or options.saves:
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        checkout = shutil.copytree(
            checkout, scratch / checkout.name, symlinks=True, ignore=shutil.ignore_patterns(".git")
        )
    files = kernel_files(checkout, options)
    try:
        if options.unmask:
            await unmask(checker, checkout, files, options.unmask)
        elif options.saves:
            await saves(checker, files[0], options.saves)
        else:
            await coverage(checker, checkout, files)
    finally:
        checker.worker.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(_parsed(), Path(folder).resolve()))
