"""Runs small scripts under capture in this process, and keeps what the listener heard."""

import textwrap
from dataclasses import dataclass, field

from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings
from maskwright.model.launch import Contents
from maskwright.model.report import Finding
from maskwright.rules.failures import finding_of
from maskwright.runtime.capture.exceptions import describe_error
from maskwright.runtime.capture.session import Listener, capturing
from maskwright.workspace.files import Workspace

HEADER = """\
import torch
import triton
import triton.language as tl

@triton.jit
def copy(source, target, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, at < n), at < n)

def copied(x):
    y = torch.empty_like(x)
    copy[(triton.cdiv(x.numel(), 128),)](x, y, x.numel(), BLOCK=128)
    return y

@triton.jit
def look(seen):
    tl.load(seen)
"""


@dataclass
class Heard(Listener):
    path: str
    unwanted: tuple = ()
    launches: list = field(default_factory=list)
    refusals: list = field(default_factory=list)
    blocks: list = field(default_factory=list)
    cuts: list = field(default_factory=list)
    seen: list = field(default_factory=list)  # the contents given to each launch of `look`
    names: dict = field(default_factory=dict)
    files: set = field(default_factory=set)
    failure: Finding | None = None

    def wants(self, kernel, is_further_config):
        return kernel.name not in self.unwanted

    def launched(self, launch):
        self.launches.append(launch)
        if launch.kernel.name == "look":
            self.seen.append(_values(launch.views[0]))

    def refused(self, kernel, failure, config):
        self.refusals.append(failure)

    def blocked(self, what, place):
        self.blocks.append((str(what), place))

    def shortened(self, message, place):
        self.cuts.append((str(message), place))

    def line_of(self, text):
        with open(self.path) as file:
            return next(number for number, line in enumerate(file, 1) if text in line)


def _values(view):
    """The whole buffer as a list with None for unknown elements, or why it can't be had."""
    contents = view.buffer.contents()
    if not isinstance(contents, Contents):
        return str(contents.reason)
    values = contents.data.view(view.dtype)[:64].tolist()
    if contents.known is None:
        return values
    known = contents.known[:: view.itemsize]
    return [value if known[at] else None for at, value in enumerate(values)]


def write(folder, name, source):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return str(path.resolve())


def load(path, root, as_main=True, cache=None, unwanted=(), **settings):
    heard = Heard(path, unwanted)
    job = Job(path, str(root), Settings(**{"analysis_budget_s": 20, **settings}))
    with capturing(heard, job, cache or Cache()) as session:
        try:
            heard.names = vars(session.load(path, as_main))
        except (Exception, SystemExit) as error:
            heard.failure = finding_of(describe_error(error, path), Workspace())
        heard.files = session.project_files()
    return heard


def attempt(folder, source, **options):
    return load(write(folder, "script.py", HEADER + textwrap.dedent(source)), folder, **options)


def run(folder, source, **options):
    """Like `attempt`, for a script that must reach its end."""
    heard = attempt(folder, source, **options)
    assert heard.failure is None, heard.failure
    return heard
