import json
import re
import subprocess
from pathlib import Path

import pytest

from support.front import BUGGY, write

HERE = Path(__file__).parent


@pytest.fixture
def neovim(program, environment, tmp_path):
    nvim = program("nvim")
    manual = (HERE.parents[1] / "docs/editors.md").read_text(encoding="utf-8")
    config = write(tmp_path, "init.lua", re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    write(tmp_path, "mon projet é/pyproject.toml", "")
    source = BUGGY.replace("    x = tl", '    tl.static_assert(True, "🙂"); x = tl')
    path = write(tmp_path, "mon projet é/k.py", source.replace("\n", "\r\n"))

    def run(answer):
        command = [nvim, "--headless", "--clean", "-n", "-l", HERE / "neovim.lua"]
        done = subprocess.run(
            [*command, config, path, answer],
            cwd=path.parent,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), path

    return run


def test_squiggle_hint_hover_fix_save_clean(neovim):
    seen, path = neovim("Trust")
    assert seen["questions"] == 1
    assert seen["underlined"] == "tl.load(x_ptr + offsets)"
    assert "no mask" in seen["message"]
    assert "in bounds · 78% active · 400 B" in seen["hints"]
    assert "y_ptr: float32[100]" in seen["hover"]
    assert seen["hints_after_save"] == ["in bounds · 78% active · 400 B"] * 2
    assert seen["errors_after_save"] == 0
    assert re.search(rb"tl\.load\(x_ptr \+ offsets, mask=inside.*\)\r\n", path.read_bytes())


def test_an_untrusted_folder_runs_nothing(neovim):
    seen, _ = neovim("Don't trust")
    assert seen == {
        "questions": 1,
        "lens": "Not checked: this folder is not trusted",
        "diagnostics": 0,
        "started_by_server": 0,
    }
