"""The sandbox by itself, as it works on older kernels and in containers.

Every target is a file, a server or a process that the test made.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import pytest

from compilewatch_common.settings import load_settings
from compilewatch_worker import harness
from compilewatch_worker.system import confinement
from compilewatch_worker.system.machine import inspect_machine
from tests.support.kernel import ABIS, needs_namespaces, without_namespaces

ENTER = """
import json, os, sys
from compilewatch_worker.harness import sandbox
policy = json.loads(sys.argv[1])
support = sandbox.find_support(policy)
assert sandbox.enter(policy, support) == []
print(support.not_private, flush=True)
os.execv(sys.executable, [sys.executable, "script.py"])
"""
PREAMBLE = """
import errno, multiprocessing, os, socket, sys
from compilewatch_worker.harness import sandbox
sandbox.allow_renames()
def tell(action):
    try:
        action()
        print("reached", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
"""


@pytest.fixture(params=ABIS, ids="abi {}".format)
def abi(request, monkeypatch):
    monkeypatch.setattr(confinement, "LANDLOCK_ABI", request.param)


@pytest.fixture
def start(tmp_path):
    """Start a script in the sandbox. Its first line of output says why it has no namespaces, or `None`."""

    def start(code, device="cpu", under=tmp_path, readable=(), **options):
        scratch = Path(tempfile.mkdtemp(dir=under, prefix="long" * 20))
        (scratch / "script.py").write_text(PREAMBLE + textwrap.dedent(code))
        source = Path(harness.__file__).parents[2]
        read = [Path(sys.prefix), Path(sys.base_prefix), source, *readable]
        settings = load_settings(data=tmp_path / "data")
        policy = confinement.sandbox_policy(settings, inspect_machine(), device, read, scratch)
        variables = confinement.base_variables(Path(sys.executable), device) | {"PYTHONPATH": str(source)}
        return subprocess.Popen(
            [sys.executable, "-c", ENTER, json.dumps(policy)],
            env=variables | confinement.folder_variables(scratch),
            cwd=scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )

    return start


@pytest.fixture
def run(start):
    def run(code, *arguments, **options):
        with start(code, *arguments, **options) as process:
            lines = process.communicate()[0].splitlines()
        assert process.returncode == 0
        assert (lines[0] == "None") == ("preexec_fn" not in options), lines[0]
        return lines[1:]

    return run


@pytest.fixture
def host():
    """Servers and shared memory of the host's, and a script's attempts at each. None may be reached."""
    with contextlib.ExitStack() as held:
        folder = held.enter_context(tempfile.TemporaryDirectory())
        addresses = {
            "AF_INET": [("127.0.0.1", 0)] * 2,
            "AF_UNIX": [
                f"{folder}/stream",
                f"{folder}/datagram",
                f"\0{folder}/stream",
                f"\0{folder}/datagram",
            ],
        }
        servers, attempts = [], []
        for family, each in addresses.items():
            for address, kind in zip(each, ["SOCK_STREAM", "SOCK_DGRAM"] * 2, strict=False):
                server = held.enter_context(socket.socket(getattr(socket, family), getattr(socket, kind)))
                server.bind(address)
                server.setblocking(False)
                client, name = f"socket.socket(socket.{family}, socket.{kind})", server.getsockname()
                if kind == "SOCK_STREAM":
                    server.listen()
                    servers.append(server.accept)
                    attempts.append(f"{client}.connect({name!r})")
                    continue
                servers.append(lambda server=server: server.recv(1))
                attempts.append(f"(s := {client}, s.connect({name!r}), s.send(b'x'), s.recv(1))")
                if family == "AF_UNIX":
                    attempts.append(f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name!r})")
        memory = SharedMemory(create=True, size=1)
        held.callback(memory.unlink)
        attempts.append(f"open('/dev/shm/{memory.name}')")
        attempts.append(f"socket.socket(socket.AF_UNIX).connect('/proc/{os.getpid()}/root{folder}/stream')")
        attempts.append(f"os.kill({os.getpid()}, 0)")
        yield [f"tell(lambda: {attempt})" for attempt in attempts]
        for receive in servers:
            with pytest.raises(BlockingIOError):
                receive()


@needs_namespaces
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_with_namespaces_reaches_nothing_of_the_hosts(run, abi, host, device):
    told = run("\n".join(host), device)
    assert (len(told), "reached" in told) == (len(host), False), told


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_without_namespaces_reaches_nothing_of_the_hosts(run, abi, host, device):
    told = run("\n".join(host), device, preexec_fn=without_namespaces)
    assert (len(told), "reached" in told) == (len(host), False), told


@pytest.fixture
def folders():
    """A folder outside /tmp for a run's scratch, and one of the host's inside it with a file."""
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as outside,
        tempfile.TemporaryDirectory(dir="/tmp") as inside,
    ):
        Path(inside, "file").touch()
        yield outside, inside


@needs_namespaces
@pytest.mark.skipif(Path(harness.__file__).is_relative_to("/tmp"), reason="the checkout is in /tmp")
def test_tmp_is_the_runs_own_scratch_folder(run, abi, folders):
    outside, inside = folders
    code = f"""
        tell(lambda: open("{inside}/file"))
        os.mkdir("{inside}-made")
        print(os.path.isdir("{Path(inside).name}-made"))
    """
    assert run(code, under=outside) == ["ENOENT", "True"]
    assert not Path(f"{inside}-made").exists()


@needs_namespaces
def test_a_build_in_tmp_stays_readable_and_cannot_be_written(run, abi, folders):
    outside, inside = folders
    code = f"""
        tell(lambda: open("{inside}/file"))
        tell(lambda: open("{inside}/file", "w"))
        tell(lambda: os.mkdir("{inside}-made"))
    """
    assert run(code, under=outside, readable=[Path(inside)]) == ["reached", "EACCES", "EACCES"]


@needs_namespaces
def test_runs_cannot_reach_each_other(start, run, abi):
    serving = """
        servers = [socket.create_server(("127.0.0.1", 0))]
        for path in ("\\0name", "/dev/shm/socket"):
            servers.append(socket.create_server(path, family=socket.AF_UNIX))
        open("/dev/shm/values", "w").close()
        print(servers[0].getsockname()[1], os.getcwd(), flush=True)
        sys.stdin.read()
    """
    with start(serving) as first:
        assert first.stdout.readline() == "None\n"
        port, scratch = first.stdout.readline().split()
        assert Path(scratch, "socket").is_socket()
        told = run(f"""
            os.symlink({scratch!r}, "other")
            tell(lambda: socket.create_connection(("127.0.0.1", {port})))
            for path in ("\\0name", "/dev/shm/socket", "other/socket"):
                tell(lambda: socket.socket(socket.AF_UNIX).connect(path))
            tell(lambda: open("/dev/shm/values"))
            tell(lambda: os.kill({first.pid}, 0))
        """)
    assert (len(told), "reached" in told) == (6, False), told


@needs_namespaces
def test_processes_of_one_run_work_together(run, abi):
    code = """
        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                context = multiprocessing.get_context(method)
                with context.Pool(1) as pool, context.Manager() as manager:
                    print(manager.list(pool.map(abs, [-1, -2])))
            with socket.create_server((socket.gethostname(), 0)) as server:
                tell(lambda: socket.create_connection(("localhost", server.getsockname()[1])))
            print([name for _, name in socket.if_nameindex() if name.startswith(("lo", "e"))])
            tell(lambda: socket.socket(socket.AF_VSOCK))
    """
    assert run(code) == [*["[1, 2]"] * 3, "reached", "['lo']", "EPERM"]


@needs_namespaces
@pytest.mark.parametrize(
    ("code", "status"), [("os.abort()", -6), ("os.kill(os.getpid(), 9)", -9), ("exit(7)", 7)]
)
def test_a_run_ends_as_its_script_did(start, abi, code, status):
    with start(code) as process:
        assert process.wait() == status


@needs_namespaces
def test_files_outside_stay_closed(run, abi, tmp_path):
    (tmp_path / "secret").touch()
    told = run(f"""
        tell(lambda: open({str(tmp_path / "secret")!r}))
        tell(lambda: open({str(tmp_path / "new")!r}, "w"))
        tell(lambda: open(sys.prefix + "/planted", "w"))
    """)
    assert (len(told), "reached" in told) == (3, False), told


WAYS_TO_ISOLATE = [
    pytest.param({}, marks=needs_namespaces, id="namespaces"),
    pytest.param({"preexec_fn": without_namespaces}, id="no namespaces"),
]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("options", WAYS_TO_ISOLATE)
def test_a_run_reads_its_own_process_and_no_others_command_line_or_variables(run, abi, device, options):
    waiting = [sys.executable, "-c", "input()", "Bearer CANARY"]
    with subprocess.Popen(waiting, env={"TOKEN": "CANARY"}, stdin=subprocess.PIPE) as other:
        told = run(
            f"""
            for name in ("cmdline", "environ", "task/{other.pid}/cmdline"):
                tell(lambda: open("/proc/{other.pid}/" + name).read())
            for name in ("self/status", "self/maps", "cpuinfo", "meminfo"):
                tell(lambda: open("/proc/" + name).read())
            tell(lambda: os.open("/proc/sys/kernel/core_pattern", os.O_WRONLY))
            """,
            device,
            **options,
        )
        other.communicate(b"\n")
    assert [each == "reached" for each in told] == [False] * 3 + [True] * 4 + [False], told


def test_a_run_can_make_no_further_namespace(run, abi):
    code = """
        import ctypes
        libc, seccomp = ctypes.CDLL(None, use_errno=True), ctypes.CDLL("libseccomp.so.2")
        clone, new_user = seccomp.seccomp_syscall_resolve_name(b"clone"), 1 << 28
        print(libc.unshare(new_user), libc.syscall(clone, new_user, 0, 0, 0, 0), ctypes.get_errno())
    """
    assert run(code, preexec_fn=without_namespaces) == ["-1 -1 1"]


def test_without_namespaces_a_run_is_told_why_and_gets_no_sockets(start):
    code = "tell(socket.socket)\ntell(multiprocessing.Lock)\ntell(socket.socketpair)"
    with start(code, preexec_fn=without_namespaces) as process:
        told = process.communicate()[0].splitlines()
    assert told == ["creating namespaces: Operation not permitted", "EPERM", "EACCES", "reached"]


@pytest.mark.parametrize(
    "options", [pytest.param({}, marks=needs_namespaces), {"preexec_fn": without_namespaces}]
)
def test_on_landlock_abi_1_a_file_can_be_renamed_as_tritons_cache_does(run, monkeypatch, options):
    monkeypatch.setattr(confinement, "LANDLOCK_ABI", 1)
    code = """
        import posix
        os.makedirs("cache/tmp.pid/folder/inner")
        open("cache/tmp.pid/kernel", "w").write("new")
        open("cache/kernel", "w").write("old")
        tell(lambda: posix.replace("cache/tmp.pid/kernel", "cache/kernel"))
        os.replace("cache/tmp.pid/kernel", "cache/kernel")
        os.rename("cache/tmp.pid/folder", "cache/folder")
        os.rmdir("cache/tmp.pid")
        print(open("cache/kernel").read(), *sorted(os.listdir("cache")), *os.listdir("cache/folder"))
    """
    assert run(code, **options) == ["EXDEV", "new folder kernel inner"]


@pytest.mark.parametrize(
    "options", [pytest.param({}, marks=needs_namespaces), {"preexec_fn": without_namespaces}]
)
def test_the_drivers_look_for_mps_finds_nothing_as_it_does_outside(run, options):
    code = """
        os.chdir(os.path.dirname(os.environ["CUDA_MPS_PIPE_DIRECTORY"]))
        control = os.path.basename(os.environ["CUDA_MPS_PIPE_DIRECTORY"]) + "/control"
        tell(lambda: socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect(control))
        tell(lambda: socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).bind(f"\\0cuda-{os.getpid()}"))
        tell(lambda: open(f"/proc/self/task/{os.getpid()}/comm", "w").write("cuda"))
    """
    assert run(code, "cuda", **options) == ["ENOENT", "reached", "reached"]


@pytest.mark.parametrize(("device", "is_open"), [("cpu", False), ("cuda", True)])
def test_wsls_gpu_is_open_to_cuda_runs_only(tmp_path, device, is_open):
    policy = confinement.sandbox_policy(load_settings(data=tmp_path), inspect_machine(), device, [], tmp_path)
    assert ("/dev/dxg" in policy["write"]) is is_open
