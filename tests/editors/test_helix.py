"""Helix on a pseudo-terminal, with the recipe from the manual."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from pathlib import Path

from support.front import BUGGY, maskwright, write

_ESCAPE = re.compile(rb"\x1b\[[\d;?>]* ?[A-Za-z]")


def until_shown(terminal, words):
    screen, deadline = b"", time.monotonic() + 60
    while words.replace(b" ", b"") not in _ESCAPE.sub(b"", screen).replace(b" ", b""):
        assert time.monotonic() < deadline, _ESCAPE.sub(b"", screen)[-2000:]
        if select.select([terminal], [], [], 1)[0]:
            screen += os.read(terminal, 1 << 16)
        else:
            os.write(terminal, b":redraw\r")


def test_it_is_told_how_to_trust_and_then_shows_the_finding(program, environment, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/editors.md").read_text(encoding="utf-8")
    write(tmp_path, "config/helix/languages.toml", re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    write(tmp_path, "config/helix/config.toml", '[editor]\nend-of-line-diagnostics = "hint"\n')
    path = write(tmp_path, "project/k.py", BUGGY)
    write(tmp_path, "project/pyproject.toml", "")
    terminal, its_end = pty.openpty()
    termios.tcsetwinsize(its_end, (40, 220))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    env = environment | {"TERM": "xterm-256color"}
    command = ["setsid", "--ctty", program("hx"), path]
    with subprocess.Popen(command, cwd=path.parent, env=env, **streams) as helix:
        try:
            until_shown(terminal, b"is not trusted")
            assert maskwright("trust", cwd=path.parent, env=env).returncode == 0
            os.write(terminal, b":w\r")
            until_shown(terminal, b"past its last element")
        finally:
            helix.kill()
