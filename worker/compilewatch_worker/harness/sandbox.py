"""Confines the calling process and its descendants with Landlock, seccomp and resource limits.

None of these needs privileges, and Docker's default profile allows them all.
"""

from __future__ import annotations

import ctypes
import errno
import os
import resource
import signal
import socket
import struct
from pathlib import Path
from typing import Any, Iterator

_libc = ctypes.CDLL(None, use_errno=True)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL = 1, 2, 4, 8, 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL
_RIGHT_COUNT_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}
_SCOPE_SOCKETS_AND_SIGNALS = 3
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38

_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_NOT_EQUAL = 1
_REFUSED = (
    "connect bind io_uring_setup ptrace process_vm_readv process_vm_writev pidfd_getfd unshare setns "
    "keyctl add_key request_key bpf perf_event_open userfaultfd shmget msgget semget mq_open "
    "setpriority ioprio_set"
)
# These report success and do nothing. Leaving the process group would outlive the run, and Landlock
# does not guard file metadata; but linkers and `shutil` stop if they are refused.
_IGNORED = (
    "setsid setpgid chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes "
    "futimesat utimensat setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr "
    "fremovexattr removexattrat"
)


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("unused", ctypes.c_uint64),
    )


def enter(policy: dict[str, Any]) -> list[str]:
    """Confine this process with every part that the system offers, and return what could not be applied."""
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for name, wanted in policy["rlimits"].items():
        limit = getattr(resource, name)
        hard = resource.getrlimit(limit)[1]
        value = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(limit, (value, value))
    gaps = []
    for part in (_restrict_files, _restrict_calls, _drop_capabilities):
        try:
            part(policy)
        except OSError as error:
            gaps.append(str(error))
    return gaps


def _checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def _landlock_abi() -> int:
    return int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))


def _restrict_files(policy: dict[str, Any]) -> None:
    abi = _checked(_landlock_abi(), "Landlock is unavailable")
    everything = (1 << _RIGHT_COUNT_BY_ABI.get(abi, 16)) - 1
    attributes = struct.pack("QQQ", everything, 0, _SCOPE_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
    ruleset = _checked(
        _libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0), "Landlock"
    )
    hidden = [Path(path).resolve() for path in policy["hidden"]]
    for paths, rights in ((policy["read"], _EXECUTE | _READ_FILE | _READ_DIR), (policy["write"], everything)):
        for root in paths:
            for path in _around(Path(root).resolve(), hidden):
                descriptor = os.open(path, os.O_PATH)
                rule = struct.pack("=Qi", rights if path.is_dir() else rights & _FILE_RIGHTS, descriptor)
                _checked(_libc.syscall(_ADD_RULE, ruleset, 1, rule, 0), f"Landlock rule for {path}")
                os.close(descriptor)
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0), "Landlock")
    os.close(ruleset)


def _around(path: Path, hidden: list[Path]) -> Iterator[Path]:
    """Yield `path`, or the parts of it that hold nothing hidden: Landlock can only allow."""
    if path in hidden or not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a closed folder
        return
    if not any(path in secret.parents for secret in hidden):
        yield path
        return
    for child in path.iterdir():
        if not child.is_symlink():
            yield from _around(child, hidden)


def _restrict_calls(policy: dict[str, Any]) -> None:
    seccomp = ctypes.CDLL("libseccomp.so.2", use_errno=True)
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))

    def answer(name: str, code: int, unless_first_argument: int | None = None) -> None:
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        if number >= 0:
            condition = ctypes.byref(_Comparison(0, _NOT_EQUAL, unless_first_argument or 0, 0))
            count = int(unless_first_argument is not None)
            added = seccomp.seccomp_rule_add_array(context, _ERRNO | code, number, count, condition)
            _checked(added, f"seccomp rule for {name}")

    for name in _REFUSED.split():
        # NVIDIA's driver binds a local socket while it starts.
        if not (name == "bind" and policy["gpu"]):
            answer(name, errno.EPERM)
    for name in _IGNORED.split():
        answer(name, 0)
    answer("socket", errno.EPERM, unless_first_argument=socket.AF_UNIX if policy["gpu"] else None)
    answer("prlimit64", errno.EPERM, unless_first_argument=0)
    # What older kernels' Landlock cannot confine is confined here, more bluntly.
    if _landlock_abi() < 3:
        answer("truncate", errno.EPERM)
    if _landlock_abi() < 6:
        for name in ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"):
            answer(name, errno.EPERM, unless_first_argument=os.getpid())
    _checked(seccomp.seccomp_load(context), "seccomp is unavailable")


def _drop_capabilities(policy: dict[str, Any]) -> None:
    version_3 = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    _checked(_libc.capset(version_3, bytes(24)), "dropping capabilities")
