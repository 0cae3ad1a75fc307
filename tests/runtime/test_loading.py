"""Files are imported the way their project does, and their failures are placed and named."""

import os
import subprocess
import sys

import pytest

from support.capture import attempt, load, run, write


@pytest.mark.parametrize("base", ["", "src/", "python/"])
@pytest.mark.parametrize("as_main", [False, True])
def test_package_files(tmp_path, base, as_main):
    write(tmp_path, f"{base}pack/__init__.py", "")
    write(tmp_path, f"{base}pack/sizes.py", "N = 3")
    write(tmp_path, f"{base}pack/ops/triton.py", "raise ImportError('shadows the library')")
    source = "import triton\nfrom ..sizes import N\nimport pack.sizes\nM = N + pack.sizes.N"
    path = write(tmp_path, f"{base}pack/ops/kernel.py", source)
    heard = load(path, tmp_path, as_main)
    assert heard.names["M"] == 6
    assert heard.names["__name__"] == ("__main__" if as_main else "pack.ops.kernel")
    assert {os.path.basename(file) for file in heard.files} == {
        "__init__.py",
        "sizes.py",
        "kernel.py",
    }


@pytest.mark.parametrize("name", ["01-first.py", "random.py", "with.dots.py"])
def test_awkward_file_names(tmp_path, name):
    heard = load(write(tmp_path, name, "import os\nN = 1"), tmp_path, as_main=False)
    assert heard.names["N"] == 1
    assert hasattr(sys.modules["random"], "randint")


def test_an_edit_in_the_same_second_is_seen_and_no_bytecode_is_written(tmp_path):
    for value in (1, 2):
        os.utime(write(tmp_path, "sizes.py", f"N = {value}"), (0, 0))
        assert run(tmp_path, "from sizes import N").names["N"] == value
    assert sorted(os.listdir(tmp_path)) == ["script.py", "sizes.py"]


def test_a_script_gets_no_arguments_and_may_exit(tmp_path):
    source = """
        import argparse, sys
        parser = argparse.ArgumentParser()
        parser.add_argument("--n", default=5)
        n = parser.parse_args().n
        sys.exit(0)
    """
    assert run(tmp_path, source).names["n"] == 5


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("import not_installed_anywhere", "import-error", "not_installed_anywhere"),
        ("from os import nothing", "import-error", "nothing"),
        ("import unparsable", "import-error", "unparsable.py:1 has a syntax error"),
        ("import failing", "driver-error", "failing.py:1"),
        ("1 / 0", "driver-error", "ZeroDivisionError"),
        ("input()", "driver-error", "waits for input"),
        ("raise SystemExit(3)", "driver-error", "status 3"),
        ("torch.zeros(1 << 45, device='cuda')", "driver-error", "more than any GPU holds"),
        ("bytearray(1 << 60)", "driver-error", "out of memory"),
    ],
)
def test_failures_keep_the_earlier_launches(tmp_path, line, code, words):
    write(tmp_path, "unparsable.py", "def (")
    write(tmp_path, "failing.py", "raise KeyError")
    heard = attempt(tmp_path, f"copied(torch.ones(1).cuda())\ndef f():\n    {line}\nf()")
    assert (heard.failure.code, heard.failure.span.line) == (code, heard.line_of(line))
    assert words in heard.failure.message
    assert len(heard.launches) == 1


def test_a_syntax_error_that_only_compiling_finds(tmp_path):
    heard = attempt(tmp_path, "x = 1; return x")
    failure = heard.failure
    assert (failure.code, failure.span.line) == ("syntax-error", heard.line_of("return x"))
    assert failure.span.column == 8


@pytest.mark.parametrize(
    ("torch", "triton", "words"),
    [
        ("raise ModuleNotFoundError(name='torch')", "", "torch is not installed"),
        ("raise OSError('no libcudnn')", "", "torch fails to import"),
        ("__version__ = '1.13.1'", "", "needs 2.4 or newer"),
        ("__version__ = '2.9.0'", "raise ModuleNotFoundError(name='triton')", "triton is not"),
        ("__version__ = '2.9.0'", "__version__ = '3.5.1'", "triton 3.5.1 is installed"),
        ("__version__ = '2.9.0'", "__version__ = '3.10.0'", "needs 3.6 to 3.9"),
    ],
)
def test_an_unusable_environment_gets_one_message(tmp_path, torch, triton, words):
    write(tmp_path, "torch.py", torch)
    write(tmp_path, "triton.py", triton)
    program = (
        "from maskwright.runtime.compat import environment\n"
        "try: environment.require_libraries()\n"
        "except environment.Unusable as error: print(error)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert words in done.stdout.decode(), done.stderr
