import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.lsp_client import descendants, survivors
from support.front import BUGGY, write

HERE = Path(__file__).parent
EXTENSION = HERE.parents[1] / "vscode-extension"
SETTINGS = {
    "files.autoSave": "off",
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "editor.minimap.enabled": False,
    "chat.disableAIFeatures": True,
    "security.workspace.trust.startupPrompt": "never",
}


@pytest.fixture
def vscode(program, require, environment, tmp_path):
    """Plays a scenario of vscode.mjs on the project's k.py, with the packaged extension."""
    code_server, chromium, node = map(program, ("code-server", "chromium", "node"))
    vsix = EXTENSION / "maskwright.vsix"
    require(vsix.exists(), "the extension is not packaged; run .ci/editors")
    write(tmp_path, "user/User/settings.json", json.dumps(SETTINGS))
    environment["EXTENSIONS_GALLERY"] = "{}"
    # code-server needs the Node that was installed with it.
    environment["PATH"] = os.pathsep.join([os.path.dirname(code_server), environment["PATH"]])
    base = [code_server, "--user-data-dir", tmp_path / "user", "--extensions-dir", tmp_path / "ext"]
    subprocess.run([*base, "--install-extension", vsix], env=environment, check=True)

    def play(scenario, project, *flags):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        quiet = ["--disable-telemetry", "--disable-update-check", "--disable-proxy"]
        server = subprocess.Popen(
            [*base, "--bind-addr", address, "--auth", "none", *quiet, *flags],
            env=environment,
            start_new_session=True,
        )
        try:
            done = subprocess.run(
                [node, HERE / "vscode.mjs", scenario, chromium, address, project, tmp_path],
                capture_output=True,
                text=True,
                timeout=400,
            )
        finally:
            started = descendants(server.pid)
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()
        assert done.returncode == 0, f"{done.stderr}\nsee {tmp_path / 'failure.png'}"
        assert survivors(started) == []
        return json.loads(done.stdout)

    return play


def project_with_python(folder, python):
    """Its `.venv` leaves the file `ran` behind whenever it is used."""
    project = write(folder, "project/k.py", BUGGY).parent
    script = f'#!/bin/sh\ntouch "{folder}/ran"\nexec "{python}" "$@"\n'
    write(project, ".venv/bin/python", script).chmod(0o755)
    return project


def test_nothing_runs_until_trust_then_squiggle_hint_hover_fix_save_clean(vscode, tmp_path):
    project = project_with_python(tmp_path, sys.executable)
    seen = vscode("trustAndFix", project)
    assert seen["untrusted"] == {"ran": False, "squiggles": 0}
    assert (tmp_path / "ran").exists()
    assert "safe · 78% active · 400 B" in seen["lines"]
    assert seen["lens"].startswith("Checked with 1 launch from this file")
    assert "no mask" in seen["hover"]
    assert "x_ptr: float32[100]" in seen["hover"]
    assert "tl.load(x_ptr + offsets, mask=inside" in (project / "k.py").read_text()
    assert seen["afterSave"] == {"squiggles": 0, "popups": 0}
    assert any(".venv: using" in log.read_text() for log in tmp_path.glob("**/Maskwright.log"))


def test_a_missing_package_is_offered_from_the_extensions_own_copy(vscode, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    project = project_with_python(tmp_path, tmp_path / "bare/bin/python")
    setting = {"maskwright.interpreter": "${workspaceFolder}/.venv/bin/python"}
    write(project, ".vscode/settings.json", json.dumps(setting))
    seen = vscode("missingPackage", project, "--disable-workspace-trust")
    *command, package = seen["command"].split()
    assert command == ["uv", "pip", "install", "--python", str(tmp_path / "bare/bin/python")]
    assert (Path(package) / "engine/maskwright/cli/check.py").is_file()
    assert seen["popups"] == 0
