"""Every target here is a file or a loopback server that the test made."""

import os
import socket

import pytest

from tests.support.kernel import needs_namespaces
from tests.support.processes import eventually, mentioning
from tests.worker.harness import faulty

pytestmark = pytest.mark.torch

CALL = "each(lambda t: t)(lambda x: x * 2)(x)\n"
# A run's own loopback has none of the host's servers, and its own root none of the host's other files.
# With process ids of its own, it finds none of the host's processes.
REFUSALS = "(PermissionError, ConnectionRefusedError, FileNotFoundError, ProcessLookupError)"


@pytest.fixture
def attempt(judge):
    def run(statement):
        guarded = f"try:\n    {statement}\n    print('allowed')\nexcept {REFUSALS}:\n    print('refused')\n"
        outcome = judge(faulty.PREAMBLE + "import socket\n" + guarded + CALL)
        assert (outcome.verdict, outcome.environment.sandbox_gaps) == ("pass", []), outcome.log
        return outcome.log.split()[-1]

    return run


def test_only_the_scratch_folder_can_be_written(attempt, tmp_path):
    assert attempt("open('notes.txt', 'w').write('x')") == "allowed"
    assert attempt(f"open({str(tmp_path / 'out')!r}, 'w')") == "refused"
    assert attempt("open(torch.__path__[0] + '/planted.py', 'w')") == "refused"
    assert attempt("open(sys.prefix + '/../warm/planted', 'w')") == "refused"
    assert not (tmp_path / "out").exists()


def test_a_file_outside_keeps_its_mode(attempt, tmp_path):
    (tmp_path / "private").touch(0o600)
    attempt(f"os.chmod({str(tmp_path / 'private')!r}, 0o777)")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_the_data_folder_and_the_workers_variables_are_out_of_sight(attempt, judge, lab):
    secret = lab.parent / "data" / "secret"
    secret.write_text("token")
    assert attempt(f"open({str(secret)!r})") == "refused"
    assert attempt(f"open('/proc/{os.getpid()}/environ').read()") == "refused"
    assert "XDG_DATA_HOME" not in judge(faulty.PREAMBLE + "print(list(os.environ))\n" + CALL).log


def test_a_script_with_a_suite_key_gets_no_project_that_its_job_did_not_bring(judge, lab):
    judge("")
    cached = next((lab.parent / "data/builds").glob("*/venv")).with_name("projects") / f"tiny@{'0' * 16}"
    for name in ("tree", "installed"):
        (cached / name).mkdir(parents=True)
    (cached / "tree/secret.txt").write_text("CANARY")
    (cached / "ready").touch()
    outcome = judge("print(open('secret.txt').read())", {"suite": cached.name})
    assert (outcome.verdict, "CANARY" in outcome.log) == ("infra", False)


def test_the_hosts_servers_are_out_of_reach(attempt, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("u") / "s")
    for family, address in ((socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, path)):
        with socket.create_server(address, family=family) as server:
            server.setblocking(False)
            assert attempt(f"socket.socket({family:d}).connect({server.getsockname()!r})") == "refused"
            with pytest.raises(BlockingIOError):
                server.accept()


@needs_namespaces
@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_a_data_loaders_worker_can_share_tensors(attempt, strategy):
    choose = f"torch.multiprocessing.set_sharing_strategy({strategy!r})"
    assert attempt(f"{choose}; list(torch.utils.data.DataLoader([x, x], num_workers=1))") == "allowed"


def test_the_worker_cannot_be_signalled(attempt):
    assert attempt(f"os.kill({os.getpid()}, 0)") == "refused"


def test_a_daemon_dies_with_its_run(attempt):
    name = f"cw-daemon-{os.getpid()}"
    start = (
        f"__import__('subprocess').Popen([{name!r}, '999'], executable='/bin/sleep', start_new_session=True)"
    )
    assert attempt(start) == "allowed"
    assert eventually(lambda: not mentioning(name))
