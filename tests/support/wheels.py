"""Wheels for tests: the real torch under other versions, and tiny stand-ins."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from packaging.utils import parse_wheel_filename

TORCH_VERSION = "2.13.0"
CACHE = Path(__file__).parents[2] / ".cache" / "wheels"
FAULT = "\nlowerings[aten.sinh.default] = lowerings[aten.cosh.default]\n"
"""Appended to Inductor's lowerings, this makes compiled `sinh` silently wrong."""
OWN_CONTEXT = {
    "torch/_dynamo/eval_frame.py": """
class _Context(OptimizeContext):
    def __call__(self, fn):
        return _TorchDynamoContext.__call__(self, fn)
def _optimize_catch_errors(*args, make=_optimize_catch_errors, **kwargs):
    context = make(*args, **kwargs)
    context.__class__ = _Context
    return context
"""
}
"""torch.compile works as ever, but not through the method that the harness watches."""
COMPILES_NOTHING = {
    "torch/_dynamo/convert_frame.py": "\nCatchErrorsWrapper.__call__ = lambda *_: ConvertFrameReturn()\n"
}
REDUCTIONS_RAISE = {
    "torch/_inductor/ir.py": """
def _refuse(*args, **kwargs):
    raise NotImplementedError("reductions are out of order")
Reduction.create = _refuse
"""
}


def real_torch_wheel():
    """Download the CPU wheel once, from PyTorch's index where that answers, else from pip's own."""
    pattern = f"torch-{TORCH_VERSION}*-cp3{sys.version_info.minor}-*.whl"
    download = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--dest",
        CACHE,
        f"torch=={TORCH_VERSION}",
    ]
    for source in (["--index-url", "https://download.pytorch.org/whl/cpu", "--retries", "0"], []):
        if not any(CACHE.glob(pattern)):
            subprocess.run([*download, *source], check=not source, capture_output=bool(source))
    return next(CACHE.glob(pattern))


def renamed(wheel, version):
    name, _, *rest = wheel.name.split("-")
    return "-".join([name, version, *rest])


def repack(wheel, version, folder, faulty=False, git_version=None, files=None, appended=None):
    """Write `wheel` again as `version`, uncompressed, since compressing takes ten times as long.

    `files` replaces the content of some that it holds, and `appended` adds code to the end of some.
    """
    old = str(parse_wheel_filename(wheel.name)[1])
    target = folder / renamed(wheel, version)
    partial = target.with_suffix(".partial")
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(partial, "w") as copy:
        for entry in source.infolist():
            name = entry.filename
            content = (files or {}).get(name) or source.read(entry)
            if name.endswith(".dist-info/METADATA"):
                content = re.sub(rb"(?m)^Version: .*$", f"Version: {version}".encode(), content, count=1)
            elif name == "torch/version.py":
                content = re.sub(rb"(?m)^__version__ = .*$", f"__version__ = {version!r}".encode(), content)
                if git_version:
                    content = re.sub(rb"(?m)(?<=^git_version = ).*$", repr(git_version).encode(), content)
            elif name == "torch/_inductor/lowering.py" and faulty:
                content += FAULT.encode()
            elif name.endswith(".dist-info/RECORD"):
                content = re.sub(rb"(?m),.*$", b",,", content).replace(
                    f"torch-{old}".encode(), f"torch-{version}".encode()
                )
            content += (appended or {}).get(name, "").encode()
            moved = zipfile.ZipInfo(name.replace(f"torch-{old}", f"torch-{version}"))
            moved.external_attr = entry.external_attr
            copy.writestr(moved, content)
    return partial.rename(target)


def stand_in(folder, name="torch", version="2.5.0", padding=0, requires=(), code=""):
    """Write a wheel that holds one module, for tests of installing and planning, never of verdicts."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        f"{name}/__init__.py": f"__version__ = {version!r}\n{code}",
        f"{name}/padding": os.urandom(padding),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as wheel:
        for file, content in files.items():
            wheel.writestr(file, content)
    return path
