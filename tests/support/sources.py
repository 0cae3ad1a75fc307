"""Small projects, checked in this process."""

import os
import textwrap
from unittest import mock

from maskwright.driver.stages import check_file
from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings

IMPORTS = "import torch\nimport triton\nimport triton.language as tl\n"

SCALE = """
    @triton.jit
    def scale_kernel(src, dst, n, factor, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(dst + at, factor * tl.load(src + at, mask=at < n), mask=at < n)


    def scale(x, factor=2.0):
        y = torch.empty_like(x)
        scale_kernel[(triton.cdiv(x.numel(), 64),)](x, y, x.numel(), factor, BLOCK=64)
        return y
"""

GAIN = """
    @triton.jit
    def gain_forward(x, w, y, cols, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        row = tl.program_id(0) * cols
        gain = tl.load(w + at, mask=at < cols)
        tl.store(y + row + at, gain * tl.load(x + row + at, mask=at < cols), mask=at < cols)


    @triton.jit
    def gain_backward(dy, dx, cols, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        row = tl.program_id(0) * cols
        incoming = tl.load(dy + row + at, mask=at < cols)
        tl.store(dx + row + at, incoming, mask=at < cols)


    class Gain(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            rows, cols = x.shape
            y = torch.empty_like(x)
            gain_forward[(rows,)](x, w, y, cols, BLOCK=triton.next_power_of_2(cols))
            return y

        @staticmethod
        def backward(ctx, dy):
            rows, cols = dy.shape
            dy = dy.contiguous()
            dx = torch.empty(rows, cols, device=dy.device)
            gain_backward[(rows,)](dy, dx, cols, BLOCK=triton.next_power_of_2(cols))
            return dx, None
"""

PICK = """
    @triton.jit
    def pick_kernel(table, rows, out, width, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        row = tl.load(rows + tl.program_id(0))
        picked = tl.load(table + row * width + at, mask=at < width)
        tl.store(out + tl.program_id(0) * width + at, picked, mask=at < width)


    def pick(table, rows):
        width = table.shape[1]
        out = table.new_empty(len(rows), width)
        pick_kernel[(len(rows),)](table, rows, out, width, BLOCK=triton.next_power_of_2(width))
        return out
"""


class Project:
    def __init__(self, folder):
        self.root = folder.resolve() / "project"
        self.cache = folder / "cache"
        self.results = Cache()
        self.activities = []
        if not self.root.exists():
            self.write("pyproject.toml", "", imports=False)

    def write(self, name, *parts, imports=True):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(IMPORTS * imports + "".join(map(textwrap.dedent, parts)))
        return path

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def line_of(self, name, text):
        lines = (self.root / name).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)

    def check(self, name, advice=False, prompt=True, on_report=None, **settings):
        settings = Settings(**{"analysis_budget_s": 20, "timeout_s": 300, **settings})
        job = Job(str(self.root / name), str(self.root), settings, False, advice, prompt)
        self.activities = []

        def publish(early):
            self.activities.append(str(early.activity))
            if on_report:
                on_report(early)

        with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(self.cache)):
            return check_file(job, self.results, publish)


def check_text(folder, *parts, **settings):
    project = Project(folder)
    project.write("ops.py", *parts)
    return project.check("ops.py", **settings)


def findings(report):
    return [(finding.code, finding.severity) for finding in report.findings]


def sources(report):
    return {kernel.name: kernel.source for kernel in report.kernels}


def verdicts(report):
    return {site.verdict for site in report.sites}
