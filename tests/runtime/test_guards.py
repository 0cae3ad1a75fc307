"""A check leaves the project and the machine as they were."""

import os
import socket
import threading

import pytest

from maskwright.model.cache import Cache
from maskwright.model.job import Job
from maskwright.runtime.capture.session import Listener, capturing
from support.capture import attempt, run

SETUP = """
import os, pathlib, shutil, numpy
here = pathlib.Path(__file__).parent
"""


@pytest.mark.parametrize(
    "line",
    [
        "open(here / 'kept.txt', 'w').write('new')",
        "(here / 'new.txt').write_text('new')",
        "os.makedirs(here / 'results', exist_ok=True)",
        "os.mkfifo(here / 'pipe')",
        "os.remove(here / 'kept.txt')",
        "(here / 'kept.txt').rename(here / 'moved.txt')",
        "shutil.rmtree(here / 'data')",
        "shutil.copy(__file__, here / 'kept.txt')",
        "torch.save(copied(torch.ones(2).cuda()), here / 'weights.pt')",
        "numpy.save(here / 'array.npy', numpy.ones(2))",
    ],
)
def test_changes_to_files_are_skipped_and_reported(tmp_path, line):
    (tmp_path / "kept.txt").write_text("old")
    (tmp_path / "data").mkdir()
    heard = run(tmp_path, f"{SETUP}{line}\nlook[(1,)](torch.ones(1).cuda())")
    assert sorted(os.listdir(tmp_path)) == ["data", "kept.txt", "script.py"]
    assert (tmp_path / "kept.txt").read_text() == "old"
    what, place = heard.blocks[0]
    assert str(tmp_path.resolve()) in what
    assert place.line == heard.line_of(line)
    assert heard.seen


def test_temporary_files_work_and_are_cleaned_up(tmp_path):
    source = """
        import os, tempfile
        with tempfile.TemporaryDirectory() as folder:
            torch.save(torch.arange(3).cuda(), f"{folder}/x.pt")
            look[(1,)](torch.load(f"{folder}/x.pt", map_location="cuda"))
        left = tempfile.mkstemp()[1]
        open(os.devnull, "w").close()
        os.makedirs(os.path.dirname(__file__), exist_ok=True)
    """
    heard = run(tmp_path, source)
    assert (heard.blocks, heard.seen) == ([], [[0, 1, 2]])
    assert not os.path.exists(heard.names["left"])


@pytest.mark.parametrize("call", ["subprocess.run(['touch', made])", "os.system(f'touch {made}')"])
def test_programs_are_not_started(tmp_path, call):
    heard = attempt(tmp_path, f"import os, subprocess\nmade = __file__ + '.made'\n{call}")
    assert os.listdir(tmp_path) == ["script.py"]
    assert "running `touch" in heard.blocks[0][0]
    assert heard.failure.code == "blocked"


def test_no_connection_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        heard = attempt(tmp_path, f"import socket\nsocket.socket().connect({address})")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert f"network access to 127.0.0.1:{address[1]}" in heard.blocks[0][0]


def test_a_database_lives_only_in_memory(tmp_path):
    source = """
        import sqlite3
        database = sqlite3.connect(__file__ + ".db")
        database.execute("create table tuned (block)")
        rows = database.execute("select count(*) from tuned").fetchone()
    """
    heard = run(tmp_path, source)
    assert heard.names["rows"] == (0,) and len(heard.blocks) == 1
    assert not list(tmp_path.glob("*.db"))


def test_probes_raise_no_alarm(tmp_path):
    source = """
        import ctypes.util, platform, subprocess
        ctypes.util.find_library("c")
        platform.processor()
        status = subprocess.run(["nvidia-smi"]).returncode
        absent = []
        for command in (["nvidia-smi", "-L"], ["another-vendors-smi"]):
            try:
                subprocess.run(command)
            except FileNotFoundError:
                absent.append(command)
    """
    heard = run(tmp_path, source)
    assert (heard.names["status"], len(heard.names["absent"])) == (0, 2)
    assert not heard.blocks


def test_a_spawned_child_is_not_started(tmp_path):
    source = """
        def overwrite(rank):
            open(__file__, "w").close()

        if __name__ == "__main__":
            torch.multiprocessing.spawn(overwrite)
    """
    heard = attempt(tmp_path, source)
    assert heard.blocks
    assert (tmp_path / "script.py").read_text()


def test_a_pause_of_the_guards_holds_for_one_thread(tmp_path):
    kept, blocks = tmp_path / "kept.txt", []
    kept.write_text("old")
    listener = Listener()
    listener.blocked = lambda reason, place: blocks.append(reason)
    with (
        capturing(listener, Job(str(kept), str(tmp_path)), Cache()) as session,
        session.unguarded(),
    ):
        thread = threading.Thread(target=kept.write_text, args=["new"])
        thread.start()
        thread.join()
    assert blocks
    assert kept.read_text() == "old"
