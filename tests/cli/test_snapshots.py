"""Whole outputs for one file. After a change that is meant: `./dev test --snapshot-update`."""

import re
from importlib.metadata import version

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from support.front import BUGGY, maskwright, write
from support.lsp_client import Client

SOURCE = f"""{BUGGY}

@triton.jit
def gather_kernel(table, rows, out):
    for step in range(2):
        tl.store(out + step, tl.load(table + tl.load(rows + step)))


@triton.jit
def forgotten_kernel(out):
    tl.store(out, 0)


gather_kernel[(1,)](x, torch.empty(2, dtype=torch.int32, device="cuda"), torch.ones_like(x))
"""


class Text(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "txt"


@pytest.mark.parametrize("form", ["text", "json", "sarif"])
def test_output(tmp_path, snapshot, form):
    write(tmp_path, "kernels.py", SOURCE)
    output = maskwright("check", "--format", form, "kernels.py", cwd=tmp_path).stdout
    output = output.replace(str(tmp_path), "/project").replace(f'"{version("maskwright")}"', '""')
    assert re.sub(r'(?<="analysis_s": )[\d.e-]+', "0", output) == snapshot(extension_class=Text)


def test_hovers(tmp_path, snapshot):
    path = write(tmp_path, "kernels.py", SOURCE)
    with Client(tmp_path) as client:
        client.open(path)
        client.status(path)
        hovers = [
            client.ask("hover", path, position={"line": line, "character": text.index(word) + 1})
            for line, text in enumerate(SOURCE.splitlines())
            for word in re.findall(r"(?<=def )\w+|for step|tl\.(?:load|store)\(\w+", text)
        ]
    shown = "\n\n-----\n\n".join(hover["contents"]["value"] for hover in hovers)
    assert shown + "\n" == snapshot(extension_class=Text)
