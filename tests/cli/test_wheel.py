import os
import re
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.front import BUGGY, write

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_checks_a_project_that_has_its_own_engine(tmp_path):
    pytest.importorskip("hatchling", reason="building the wheel needs hatchling")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    # A bare environment that borrows the libraries, but not the link to the checkout.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [packages] = tmp_path.glob("env/lib/python*/site-packages")
    write(packages, "libraries.pth", "\n".join(site.getsitepackages()))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
        tops = {name.partition("/")[0] for name in wheel.namelist() if "dist-info" not in name}
    assert tops == {"maskwright", "maskwright_lsp"}
    assert (packages / "maskwright/docs/codes/timeout.md").is_file()

    write(tmp_path, "project/engine.py", "SIZE = 100\n")
    write(tmp_path, "project/k.py", "import engine\n" + BUGGY.replace("100", "engine.SIZE"))
    run = subprocess.run(
        [tmp_path / "env/bin/python", "-m", "maskwright", "check", "k.py"],
        cwd=tmp_path / "project",
        env={**os.environ, "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1, run.stdout + run.stderr
    assert "error[out-of-bounds]" in run.stdout
    assert "k.py:11:9" in run.stdout


def test_the_links_of_the_shipped_pages_lead_to_shipped_pages():
    docs = Path(__file__).parents[2] / "docs"
    pages = list(docs.glob("codes/*.md"))
    links = [(p, link) for p in pages for link in re.findall(r"\]\(([\w./-]+\.md)", p.read_text())]
    targets = [(page.parent / link).resolve() for page, link in links]
    assert targets
    assert [
        each for each in targets if not (each.exists() and each.is_relative_to(docs.resolve()))
    ] == []
