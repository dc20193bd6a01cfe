"""Patches for tests, written as `git diff` writes them."""

import difflib
import zipfile

LOWERING = "torch/_inductor/lowering.py"


def diff(path, old, new):
    lines = difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}")
    return f"diff --git a/{path} b/{path}\n" + "".join(lines)


def shipped(wheel, path):
    with zipfile.ZipFile(wheel) as files:
        return files.read(path).decode()


def appending(wheel, path, code):
    """A patch that adds code to the end of one of the wheel's files."""
    return diff(path, shipped(wheel, path), shipped(wheel, path) + code)


SMALL = diff(LOWERING, "def sinh(x):\n    return cosh(x)\n", "def sinh(x):\n    return ops.sinh(x)\n")
