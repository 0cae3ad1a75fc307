"""Runs small scripts through capture and analysis in this process."""

import re
import textwrap

import triton

from maskwright.driver.stages import check_file
from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings
from maskwright.runtime.capture.session import Listener, capturing

HAS_BLOCK_POINTERS = tuple(map(int, triton.__version__.split(".")[:2])) < (3, 9)
HEADER = "import torch\nimport triton\nimport triton.language as tl\n"
_MARK = re.compile(r"# (safe|out-of-bounds|unknown|unreached)(?: (~?\d+)/(\d+))?$")


def write_script(folder, source, name="script.py"):
    path = folder / name
    path.write_text(HEADER + textwrap.dedent(source))
    return str(path.resolve())


def check(folder, source, cache=None, **settings):
    """The report on a script, from its own launches alone."""
    chosen = Settings(infer=False, test_budget_s=0, **{"analysis_budget_s": 60, **settings})
    job = Job(write_script(folder, source), str(folder), chosen, fixes=False, advice=False)
    return check_file(job, cache or Cache(), lambda report: None)


def check_marks(folder, source, **settings):
    """Hold a script against its marks, such as `# safe` or `# out-of-bounds 100/128`.

    The figures are active and all lanes; `~` in front says that they are estimates.
    """
    report = check(folder, source, **settings)
    assert not report.incomplete, report.findings
    lines = (HEADER + textwrap.dedent(source)).splitlines()
    marks = {at: mark for at, line in enumerate(lines, 1) if (mark := _MARK.search(line))}
    assert marks
    for line, mark in marks.items():
        site = next(site for site in report.sites if site.span.line == line)
        assert site.verdict == mark[1], (lines[line - 1], site.reason, report.findings)
        if mark[2]:
            counts = f"{'' if site.exact else '~'}{site.active_lanes}/{site.lanes}"
            assert counts == f"{mark[2]}/{mark[3]}", (lines[line - 1], site.reason)
    return report


def each_launch(path, handle):
    """Run a script, and call `handle` with each launch while its tensors can be read."""

    class Handler(Listener):
        launched = staticmethod(handle)

        def refused(self, kernel, failure, config):
            raise failure

        def blocked(self, what, place):
            raise AssertionError(what)

        shortened = blocked

    with capturing(Handler(), Job(path, path.rpartition("/")[0]), Cache()) as session:
        session.load(path, as_main=True)
