import os

import pytest

from maskwright.workspace.files import Workspace
from maskwright.workspace.text import SourceText
from maskwright.workspace.walk import is_library_code, python_files
from support.front import write


def walked(top):
    return [os.path.relpath(path, top) for path in python_files(str(top))]


def test_what_git_ignores_is_left_out(tmp_path):
    (tmp_path / ".git").mkdir()
    write(tmp_path, ".gitignore", "\ufeffout/\r\n*_gen.py\r\n/top.py\r\n")
    write(tmp_path, "pack/.gitignore", "!kept_gen.py\nlocal.py\n")
    names = "top.py local.py out/a.py pack/top.py pack/a_gen.py pack/kept_gen.py pack/local.py"
    for name in names.split():
        write(tmp_path, name, "")
    assert walked(tmp_path) == ["local.py", "pack/kept_gen.py", "pack/top.py"]
    assert walked(tmp_path / "pack") == ["kept_gen.py", "top.py"]


def test_an_ignored_folder_that_is_asked_for_is_walked(tmp_path):
    (tmp_path / ".git").mkdir()
    write(tmp_path, ".gitignore", "out/\n")
    write(tmp_path, "out/deep/a.py", "")
    assert (walked(tmp_path), walked(tmp_path / "out")) == ([], ["deep/a.py"])


@pytest.mark.parametrize(
    ("name", "is_library"),
    [
        *((name, True) for name in ("ops/descriptor.py", "latest/ops.py", "contest/attest.py")),
        *((name, False) for name in ("tests/a.py", "ops/scripts/a.py", "test_a.py", "bench_a.py")),
    ],
)
def test_tests_and_scripts_are_told_by_whole_names(name, is_library):
    assert is_library_code(f"/examples/pack/{name}", "/examples/pack") == is_library


def test_an_unsaved_text_stands_in_for_the_file(tmp_path):
    path = str(write(tmp_path, "k.py", "x = 1\n"))
    text = "import triton\n@triton.jit\ndef unsaved(x): pass\n"
    assert Workspace().open(path) is None
    assert [f.name for f in Workspace(SourceText(path, text)).open(path).functions] == ["unsaved"]
