"""Makes this kernel look like an older one, or like one behind a container's seccomp profile."""

import ctypes
import errno
import subprocess

import pytest

from compilewatch_worker.system.confinement import LANDLOCK_ABI

ABIS = [1, 6, LANDLOCK_ABI]
"""One Landlock version for each way in which the sandbox is put together."""

needs_namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "--map-root-user", "--net", "--mount", "true"], capture_output=True).returncode
    != 0,
    reason="this system does not allow user namespaces",
)


def without_landlock():
    _refuse(b"landlock_create_ruleset", errno.ENOSYS)


def without_namespaces():
    _refuse(b"unshare", errno.EPERM)


def _refuse(call, code):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow_the_rest = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
    seccomp.seccomp_rule_add(allow_the_rest, 0x00050000 | code, seccomp.seccomp_syscall_resolve_name(call), 0)
    seccomp.seccomp_load(allow_the_rest)
