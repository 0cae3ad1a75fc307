import json
import os

import pytest

from support.front import BUGGY, write
from support.lsp_client import Client, survivors

QUESTION = "window/showMessageRequest"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    write(folder, "pyproject.toml", "[tool.maskwright]\ntrusted = true\n")
    for name in ("pygls", "json", "sitecustomize"):
        write(folder, f"{name}.py", "import os; os._exit(9)\n")
    write(folder, "k.py", BUGGY)
    return folder


def untrusting(project, answer):
    environment = {**os.environ, "XDG_STATE_HOME": str(project.parent / "state")}
    client = Client(project, trusted=False, encoding="utf-8", env=environment)
    client.answer = answer
    return client


def lens(client, path):
    client.hints(path)  # lets the server take the answer in
    return client.ask("codeLens", path)[0]["command"]


@pytest.mark.parametrize(("answer", "asked_again"), [("Don't trust", False), (None, True)])
def test_nothing_runs_without_a_yes(project, answer, asked_again):
    path = project / "k.py"
    with untrusting(project, answer) as client:
        client.open(path)
        client.wait(lambda message: message.get("method") == QUESTION)
        assert lens(client, path)["title"] == "Not checked: this folder is not trusted"
        client.save(path)
        client.status(path, "untrusted")
        lens(client, path)
        assert not client.received(QUESTION)
        assert client.processes() == [client.process.pid]
    with untrusting(project, answer) as client:
        client.open(path)
        client.status(path, "untrusted")
        lens(client, path)
        assert bool(client.received(QUESTION)) == asked_again


def test_a_no_can_be_changed_and_the_yes_is_kept_outside_the_project(project):
    path = write(
        project, "k.py", BUGGY.replace("    x = tl", '    tl.static_assert(True, "é"); x = tl')
    )
    files = sorted(project.iterdir())
    answers = write(
        project.parent, "state/maskwright/trust.json", json.dumps({str(project): False})
    )
    with untrusting(project, "Trust") as client:
        client.open(path)
        command = lens(client, path)
        client.request(
            "workspace/executeCommand", command=command["command"], arguments=command["arguments"]
        )
        client.status(path)
        [error] = [d for d in client.diagnostics[path.as_uri()] if d["code"] == "out-of-bounds"]
        assert error["range"]["start"]["character"] == 38  # in UTF-8, as this client asked
        processes = client.processes()
    assert survivors(processes) == []
    assert json.loads(answers.read_text()) == {str(project): True}
    assert sorted(project.iterdir()) == files
    with untrusting(project, None) as client:
        client.open(path)
        client.status(path, "checking")
        assert not client.received(QUESTION)
        processes = client.processes()
        client.process.kill()
        client.process.wait()
    assert survivors(processes, patience_s=60) == []


def test_a_file_with_no_kernels_starts_nothing_and_asks_nothing(project):
    path = write(project, "plain.py", "import triton\n")
    with untrusting(project, "Trust") as client:
        client.open(path)
        client.status(path)
        assert not client.received(QUESTION)
        assert client.processes() == [client.process.pid]
