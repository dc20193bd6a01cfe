"""Gives a run its own process ids, loopback, Unix sockets, shared memory and /tmp, with Linux namespaces.

They need no privileges, but Docker's default profile and some distributions refuse them.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import signal
import socket
import struct
from pathlib import Path
from typing import Iterable, NoReturn

SHARED_MEMORY, TEMPORARY = Path("/dev/shm"), Path("/tmp")

_libc = ctypes.CDLL(None, use_errno=True)

_MOUNTS, _HOST_NAME, _IPC, USERS, _PIDS, _NETWORK = (1 << bit for bit in (17, 26, 27, 28, 29, 30))
_NO_SUID_DEV_EXEC, _BIND, _RECURSIVE, _PRIVATE = 14, 1 << 12, 1 << 14, 1 << 18
_READ_ONLY, _REMOUNT = 1, 32
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_PR_SET_PDEATHSIG = 1
_KERNEL_SETTINGS = "/proc/sys /proc/sysrq-trigger /proc/irq /proc/bus /proc/fs /proc/driver"


def checked(result: int, what: str) -> int:
    """Return a C function's result, or raise an error that names the step."""
    if result < 0:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def enter(scratch: Path, own_pids: bool) -> None:
    """Move this process into new namespaces, with `scratch` as their shared memory.

    With `own_pids` this returns in a child. The caller's process waits, and then ends as the child did.
    """
    user, group = os.geteuid(), os.getegid()
    kinds = USERS | _MOUNTS | _NETWORK | _IPC | _HOST_NAME | (_PIDS if own_pids else 0)
    checked(_libc.unshare(kinds), "creating namespaces")
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        Path("/proc/self", name).write_text(text)
    _mount("none", "/", flags=_RECURSIVE | _PRIVATE)
    # gloo listens on whatever the host's name resolves to.
    socket.sethostname("localhost")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    _mount(scratch, SHARED_MEMORY, flags=_BIND)
    if own_pids:
        _continue_in_child()
        _mount("proc", "/proc", "proc", _NO_SUID_DEV_EXEC)
        # A closed connection would hold its port for a minute, against the next pass in a cell.
        with contextlib.suppress(OSError):
            Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("0")


def protect_kernel_settings() -> None:
    """Make the parts of /proc read-only that root may write even without capabilities."""
    for path in filter(os.path.exists, _KERNEL_SETTINGS.split()):
        _mount(path, path, flags=_BIND)
        _mount(path, path, flags=_BIND | _REMOUNT | _READ_ONLY | _NO_SUID_DEV_EXEC)


def change_root(scratch: Path, shown: Iterable[Path], routes: Iterable[Path]) -> None:
    """Make a new root that holds only the real paths `shown`, and the symbolic links along `routes`."""
    root, folder = SHARED_MEMORY, Path.cwd()
    _mount("tmpfs", root, "tmpfs")
    paths = set(shown)
    sources = {path: path for path in paths if paths.isdisjoint(path.parents)}
    sources[SHARED_MEMORY] = scratch
    # All of this is written before anything is mounted, so none of it can land in a folder of the host's.
    for route in routes:
        _copy_links(route.absolute(), root)
    places = {root / path.relative_to("/"): source for path, source in sources.items()}
    for place, source in places.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        place.mkdir(exist_ok=True) if source.is_dir() else place.touch()
    (root / "tmp").mkdir(exist_ok=True)
    for place, source in places.items():
        _mount(source, place, flags=_BIND | _RECURSIVE)
    os.chroot(root)
    os.chdir(folder)


def replace_temporary_folder() -> None:
    """Have /tmp lead to the run's scratch folder, as its shared memory does."""
    _mount(SHARED_MEMORY, TEMPORARY, flags=_BIND)


def _mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0) -> None:
    names = map(os.fsencode, (source, target, kind))
    checked(_libc.mount(*names, ctypes.c_ulong(flags), None), f"mounting {target}")


def _copy_links(route: Path, root: Path) -> None:
    for step in (*reversed(route.parents), route):
        if os.path.islink(step):  # noqa: PTH114 - Path.is_symlink raises on a closed folder
            folder, target = step.parent.resolve(), os.readlink(step)
            copy = root / folder.relative_to("/") / step.name
            if not copy.is_symlink():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.symlink_to(target)
                _copy_links(folder / target, root)


def _continue_in_child() -> None:
    """Go on as the namespace's second process, since the first ignores signals and the script must not.

    The first is a `cat`, which starts far sooner than a fork of torch. It ends, and the namespace with it,
    when its input closes. With SIGCHLD ignored, the kernel clears away the orphans that it inherits.
    """
    die_with_parent()
    its_input, our_end = os.pipe()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    first = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, its_input, 0)])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.close(its_input)
    second = os.fork()
    if second == 0:
        os.close(our_end)
        return
    status = os.waitpid(second, 0)[1]
    os.kill(first, signal.SIGKILL)
    os.waitpid(first, 0)
    _end_as(status)


def _end_as(status: int) -> NoReturn:
    if os.WIFSIGNALED(status):
        with contextlib.suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        signal.raise_signal(os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))
