"""Confines the calling process and its descendants with namespaces, Landlock, seccomp and resource limits.

None of these needs privileges. Docker's default profile allows all but the namespaces, and a run that
has none gets no sockets and no shared memory.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
import resource
import shutil
import socket
import struct
import sys
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

from . import namespaces
from .forking import result_in_child
from .namespaces import SHARED_MEMORY, TEMPORARY, checked

_libc = ctypes.CDLL(None, use_errno=True)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL = 1, 2, 4, 8, 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL
_READING = _EXECUTE | _READ_FILE | _READ_DIR
_REACH_OUTSIDE_SOCKET = 1 << 16
_RIGHT_COUNT_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}
# The Landlock ABIs from which these are confined.
_TRUNCATION_ABI, _SIGNALS_ABI, _SOCKET_PATHS_ABI = 3, 6, 9
_SCOPE_SOCKETS_AND_SIGNALS = 3
_PR_SET_NO_NEW_PRIVS = 38
_PROC = Path("/proc")
_ABOUT_THE_MACHINE = (
    "cpuinfo meminfo stat vmstat loadavg uptime version filesystems devices modules driver sys"
)
"""What libraries read in /proc, apart from their own process's folder."""
_COPY_RENAMES = "COMPILEWATCH_COPY_RENAMES"

_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_NOT_EQUAL, _EQUAL, _GREATER, _MASKED_EQUAL = 1, 4, 6, 7
_REFUSED = (
    "io_uring_setup ptrace process_vm_readv process_vm_writev pidfd_getfd unshare setns keyctl add_key "
    "request_key bpf perf_event_open userfaultfd setpriority ioprio_set"
)
_REFUSED_UNLESS_PRIVATE = "shmget msgget semget mq_open"
_SCHEDULING = "sched_setaffinity sched_setscheduler sched_setattr sched_setparam"
_SIGNALLING = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"
# These report success and do nothing. Leaving the process group would outlive the run, and Landlock
# does not guard file metadata; but linkers and `shutil` stop if they are refused.
_IGNORED = (
    "setsid setpgid chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes "
    "futimesat utimensat setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr "
    "fremovexattr removexattrat"
)
# A network namespace holds these in. It does not hold others, such as a virtual machine's vsock.
_PRIVATE_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)


class Support(NamedTuple):
    """What this system offers to a run."""

    abi: int
    """Landlock's version, or a negative number where there is none."""
    own_pids: bool
    not_private: str | None
    """Why a run cannot have namespaces of its own, or None if it can."""


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("masked_value", ctypes.c_uint64),
    )


def find_support(policy: dict[str, Any]) -> Support:
    """Try the namespaces in a child, since a process that gets only part of the way cannot go back."""
    abi = min(_landlock_abi(), policy["landlock_abi"])
    # A container that masks parts of /proc allows every namespace but that of process ids.
    for own_pids in (True, False):
        attempt = functools.partial(_try_isolating, policy, Support(abi, own_pids, None))
        problem = result_in_child(attempt, "the kernel ends a process that asks for namespaces")
        if problem is None:
            return Support(abi, own_pids, None)
    return Support(abi, False, problem)


def enter(policy: dict[str, Any], support: Support) -> list[str]:
    """Confine this process with every part that the system offers, and return what could not be applied."""
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for name, wanted in policy["rlimits"].items():
        limit = getattr(resource, name)
        hard = resource.getrlimit(limit)[1]
        value = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(limit, (value, value))
    if support.not_private is None:
        try:
            _isolate(policy, support)
        except OSError as error:
            raise OSError(f"the sandbox could not be set up: {error}") from error
        # The same folder by a shorter name: a Unix socket's path may have only 107 bytes.
        os.environ["TMPDIR"] = str(SHARED_MEMORY)
    namespaces.die_with_parent()
    gaps = []
    for part in (_restrict_files, _restrict_calls, _drop_capabilities):
        try:
            part(policy, support)
        except OSError as error:
            gaps.append(str(error))
    if support.abi == 1:
        os.environ[_COPY_RENAMES] = "1"
    allow_renames()
    return gaps


def narrow(writable: list[str], support: Support) -> None:
    """Confine a fork of a confined process further: it can write only here, and cannot reach its parent."""
    writing = _every_right(support) & ~_READING
    with _ruleset(writing, support) as ruleset:
        for path in filter(os.path.exists, writable):
            os.close(_allow(ruleset, Path(path), writing))
    with _filter() as answer:
        answer(_REFUSED_UNLESS_PRIVATE, errno.EPERM)  # These would outlive it, and meet the next fork.
        answer(_SCHEDULING, errno.EPERM, 0, _EQUAL, os.getppid())


def allow_renames() -> None:
    """Make renames between folders work under Landlock ABI 1, which refuses them all. Triton needs them.

    Every new interpreter inside the sandbox calls this again.
    """
    rename = os.replace
    if not os.environ.get(_COPY_RENAMES) or hasattr(rename, "__wrapped__"):
        return

    @functools.wraps(rename)
    def rename_or_copy(src: Any, dst: Any, **options: Any) -> None:
        try:
            rename(src, dst, **options)
        except OSError as error:
            if error.errno != errno.EXDEV or options:
                raise
            _move_by_copying(Path(os.fsdecode(src)), Path(os.fsdecode(dst)))

    os.rename = os.replace = rename_or_copy


def allow_touch() -> None:
    """Have `os.utime` refuse a missing file again. `Path.touch` makes a file only after that refusal.

    The system call itself does nothing inside the sandbox, and reports success.
    """
    set_times = os.utime

    @functools.wraps(set_times)
    def set_times_if_there(path: Any, *args: Any, **options: Any) -> None:
        place = {name: value for name, value in options.items() if name not in ("times", "ns")}
        os.stat(path, **place)  # noqa: PTH116
        set_times(path, *args, **options)

    os.utime = set_times_if_there


def _move_by_copying(source: Path, target: Path) -> None:
    """Copy beside the target and rename there, so that it still appears whole or not at all."""
    copy = target.with_name(f"tmp.{os.urandom(8).hex()}")
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, copy, symlinks=True)
        copy.replace(target)
        shutil.rmtree(source)
    else:
        shutil.copy(source, copy, follow_symlinks=False)
        copy.replace(target)
        source.unlink()


def _try_isolating(policy: dict[str, Any], support: Support) -> str | None:
    try:
        _isolate(policy, support)
    except OSError as error:
        return str(error)
    return None


def _isolate(policy: dict[str, Any], support: Support) -> None:
    scratch = Path(policy["scratch"]).resolve()
    shown = [*_allowed(policy, "read"), *_allowed(policy, "write")]
    if any(SHARED_MEMORY.resolve() in path.parents for path in shown):
        raise OSError(f"the build or the data folder is in {SHARED_MEMORY}, which a private one would hide")
    links = [sys.executable, "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"]
    routes = [Path(path) for path in policy["read"] + policy["write"] + policy["browse"] + links]
    names = {TEMPORARY, TEMPORARY.resolve()}
    needs_hosts_tmp = any(names.intersection((path, *path.parents)) for path in shown + routes)
    namespaces.enter(scratch, support.own_pids)
    if support.own_pids and _PROC in _allowed(policy, "write"):
        namespaces.protect_kernel_settings()
    # Where Landlock cannot refuse a Unix socket's path, the path must not be there.
    if support.abi < _SOCKET_PATHS_ABI:
        namespaces.change_root(scratch, shown, routes)
    # Nothing may be mounted back into a private /tmp: Landlock would let the run write to all of it.
    if TEMPORARY.is_dir() and not needs_hosts_tmp:
        namespaces.replace_temporary_folder()


def _landlock_abi() -> int:
    return int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))


def _every_right(support: Support) -> int:
    return (1 << _RIGHT_COUNT_BY_ABI.get(support.abi, 16)) - 1


@contextlib.contextmanager
def _ruleset(handled: int, support: Support) -> Iterator[int]:
    """Yield a Landlock ruleset to add rules to, and then refuse these rights wherever no rule gives them."""
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if support.abi >= _SIGNALS_ABI else 0
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = checked(
        _libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0), "Landlock"
    )
    yield ruleset
    checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0), "Landlock")
    os.close(ruleset)


def _restrict_files(policy: dict[str, Any], support: Support) -> None:
    checked(_landlock_abi(), "Landlock is unavailable")
    everything = _every_right(support)
    handled = everything | (_REACH_OUTSIDE_SOCKET if support.abi >= _SOCKET_PATHS_ABI else 0)
    with _ruleset(handled, support) as ruleset:
        for folder in filter(os.path.isdir, policy["browse"]):
            os.close(_allow(ruleset, Path(folder), _READ_DIR))
        # A rule holds for a folder however it is reached, so the scratch folder's covers the shared memory.
        for access, rights in (("read", _READING), ("write", everything)):
            for path in _allowed(policy, access):
                if path == _PROC and not support.own_pids:
                    _allow_own_part_of_proc(ruleset, rights)
                else:
                    os.close(_allow(ruleset, path, rights))


def _allow(ruleset: int, path: Path, rights: int) -> int:
    """Add a Landlock rule, and return the descriptor that names its path."""
    descriptor = os.open(path, os.O_PATH)
    rule = struct.pack("=Qi", rights if path.is_dir() else rights & _FILE_RIGHTS, descriptor)
    checked(_libc.syscall(_ADD_RULE, ruleset, 1, rule, 0), f"Landlock rule for {path}")
    return descriptor


def _allow_own_part_of_proc(ruleset: int, rights: int) -> None:
    """Open the host's /proc as far as it describes this process or the machine, and no other process."""
    parts = {_PROC / name: rights & (_READ_FILE | _READ_DIR) for name in _ABOUT_THE_MACHINE.split()}
    for path, its_rights in {**parts, _PROC / "self": rights}.items():
        if path.exists():
            # A rule is tied to an inode, and /proc makes a new one for any entry that nobody holds open.
            os.set_inheritable(_allow(ruleset, path, its_rights), True)


def _allowed(policy: dict[str, Any], access: str) -> list[Path]:
    hidden = [Path(path).resolve() for path in policy["hidden"]]
    return [path for root in policy[access] for path in _around(Path(root).resolve(), hidden)]


def _around(path: Path, hidden: list[Path]) -> Iterator[Path]:
    """Yield `path`, or the parts of it that hold nothing hidden: Landlock can only allow."""
    if path in hidden or not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a closed folder
        return
    if not any(path in secret.parents for secret in hidden):
        yield path
        return
    for child in path.iterdir():
        if not (child.is_symlink() or child.is_socket()):
            yield from _around(child, hidden)


@contextlib.contextmanager
def _filter() -> Iterator[Callable[..., None]]:
    """Yield a function that has some system calls end with an error code, and then apply all of that."""
    seccomp = ctypes.CDLL("libseccomp.so.2", use_errno=True)
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))

    def answer(names: str, code: int, *condition: int) -> None:
        for name in names.split():
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            if number >= 0:
                count, comparison = int(bool(condition)), ctypes.byref(_Comparison(*condition))
                added = seccomp.seccomp_rule_add_array(context, _ERRNO | code, number, count, comparison)
                checked(added, f"seccomp rule for {name}")

    yield answer
    checked(seccomp.seccomp_load(context), "seccomp is unavailable")


def _restrict_calls(policy: dict[str, Any], support: Support) -> None:
    with _filter() as answer:
        _refuse_calls(answer, policy, support)


def _refuse_calls(answer: Callable[..., None], policy: dict[str, Any], support: Support) -> None:
    answer(_REFUSED, errno.EPERM)
    answer(_IGNORED, 0)
    answer("prlimit64", errno.EPERM, 0, _NOT_EQUAL, 0)
    # A run gets no further namespaces. A filter cannot read `clone3`'s flags, and libc does without it.
    answer("clone", errno.EPERM, 0, _MASKED_EQUAL, namespaces.USERS, namespaces.USERS)
    answer("clone3", errno.ENOSYS)
    if support.not_private is None:
        answer("socket", errno.EPERM, 0, _GREATER, max(_PRIVATE_FAMILIES))
        for family in set(range(max(_PRIVATE_FAMILIES))).difference(_PRIVATE_FAMILIES):
            answer("socket", errno.EPERM, 0, _EQUAL, family)
    else:
        answer(_REFUSED_UNLESS_PRIVATE, errno.EPERM)
        if policy["gpu"]:
            # NVIDIA's driver binds a local socket, and looks for the MPS daemon's, which is usually absent.
            answer("socket", errno.EPERM, 0, _NOT_EQUAL, socket.AF_UNIX)
            answer("connect", errno.ENOENT)
        else:
            answer("socket bind connect", errno.EPERM)
        # A datagram can be sent to any path, without `connect`.
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            answer("socket socketpair", errno.EPERM, 1, _MASKED_EQUAL, 0xF, kind)
    # What older kernels' Landlock cannot confine is confined here, more bluntly.
    if support.abi < _TRUNCATION_ABI:
        answer("truncate", errno.EPERM)
    if support.abi < _SIGNALS_ABI and not support.own_pids:
        answer(_SIGNALLING, errno.EPERM, 0, _NOT_EQUAL, os.getpid())


def _drop_capabilities(policy: dict[str, Any], support: Support) -> None:
    version_3 = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    checked(_libc.capset(version_3, bytes(24)), "dropping capabilities")
