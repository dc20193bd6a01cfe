import json
import socket

import pytest
from typer.testing import CliRunner

from compilewatch.lock_sources import from_server
from compilewatch.main import app
from compilewatch_common.errors import CompilewatchError
from tests.server.conftest import fixed_bug, site
from tests.support.factories import store_history, write_bug
from tests.support.processes import free_port

__all__ = ["fixed_bug", "site"]
pytestmark = pytest.mark.database("sqlite")


@pytest.fixture
def lock(tmp_path, monkeypatch):
    """Runs the command in a project whose one test has markers for these bugs."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")

    def run(bugs, *arguments):
        markers = "".join(f"@pytest.mark.torch_bug({bug})\n" for bug in bugs)
        text = f"import pytest\nBUG = 'pt194501'\n{markers}def test_it(): ...\n"
        (tmp_path / "project/test_a.py").write_text(text, "utf-8-sig", newline="\r\n")
        return CliRunner().invoke(app, ["lock", *arguments])

    return run


@pytest.fixture
def locked(tmp_path):
    return lambda: json.loads((tmp_path / "project/torch-bugs.lock").read_text())["bugs"]


def test_the_bundled_history_says_which_workarounds_can_go(lock, locked):
    bugs = ["'pytorch/pytorch#193279'", "BUG"]
    assert "Must stay: pytorch/pytorch#193279, which 2.14.1" in lock(bugs, "--oldest-torch", "2.14").output
    output = lock(bugs, "--oldest-torch", "torch==2.15").output
    assert "Can go: pytorch/pytorch#193279" in output and "marker: test_a.py:3" in output
    assert "2.13.0" in locked()["pt194501"]["devices"]["cpu"]["failing"]
    assert "pt194501: removed" in lock(bugs[:1], "--bug", "179442").output
    assert lock(bugs[:1]).output == "torch-bugs.lock holds 2 bugs.\n"


def test_a_server_is_remembered_and_only_a_confirmed_fix_passes(lock, locked, service, site, fixed_bug):
    write_bug(service, "unseen")
    write_bug(service, "undecided")
    store_history(service, {"2.11.0": "P", "2.12.0": "P"}, bug="unseen", channel="release-cpu")
    store_history(service, {"2.11.0": "FFF", "2.12.0": "P"}, bug="undecided", channel="release-cpu")
    bugs = ["'#183370'", "'unseen'", "'undecided'"]
    output = lock(bugs, "--server", site, "--oldest-torch", "2.12").output
    assert [line.split(",")[0] for line in output.splitlines() if line.startswith("Can go")] == [
        "Can go: #183370"
    ]
    assert {text: entry["devices"]["cpu"].get("passing") for text, entry in locked().items()} == {
        "#183370": ["2.9.0", "2.12.0"],
        "unseen": None,
        "undecided": None,
    }
    store_history(service, {"2.13.0": "FFF"}, bug="pt183370", channel="release-cpu")
    assert "#183370: updated" in lock(bugs).output
    assert locked()["#183370"]["devices"]["cpu"]["failing"][-1] == "2.13.0"


def test_a_refusal_leaves_the_file_as_it_was(lock, locked, site):
    assert "no marker" in lock([]).output
    lock(["BUG"])
    before = locked()
    refusals = {
        "has no bug 1 (test_a.py:3)": (["1"],),
        "cannot be reached": (["BUG"], "--server", f"127.0.0.1:{free_port()}"),
        "answered 404": (["BUG"], "--server", f"{site}/static"),
        "is not a version": (["BUG"], "--oldest-torch", "old"),
        "test_a.py:3": (["BUG BUG"],),
    }
    for message, arguments in refusals.items():
        done = lock(*arguments)
        assert (done.exit_code, message in done.output, locked()) == (2, True, before), done.output


def test_a_server_that_hangs_is_given_up():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(CompilewatchError, match="timed out"),
    ):
        from_server(f"127.0.0.1:{silent.getsockname()[1]}", ["1"], patience=0.1)
