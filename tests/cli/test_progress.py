import contextlib
import os
import pty
import subprocess
import sys

SAYS_WHILE_SHOWN = """
from compilewatch.terminal import say
from compilewatch.progress import displayed
from compilewatch_common.jobs import Progress

with displayed() as display:
    display.move(Progress(stage="running", text="Judging", done=1, total=3))
    say("a line")
"""
ERASE_LINE = "\x1b[2K"


def on_a_terminal(code):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", code], stdout=theirs, stderr=theirs, env=env, check=True)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    return shown.decode()


def test_a_terminal_has_a_bar_that_makes_way_for_each_line():
    shown = on_a_terminal(SAYS_WHILE_SHOWN)
    assert "1/3" in shown
    assert f"{ERASE_LINE}a line\r\n" in shown


def test_a_pipe_gets_the_lines_alone():
    done = subprocess.run(
        [sys.executable, "-c", SAYS_WHILE_SHOWN], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr) == ("", "a line\n")
