"""Makes a CUDA toolkit out of NVIDIA's wheels. AOTInductor and `cpp_wrapper` need one on CUDA.

torch's own requirements bring the libraries and most headers, but not the compiler or the headers that come
with it. The wheels spread all of these over many folders, and torch looks for them in one.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from compilewatch_common.bugs import Bug

_BUILDS_CPP = re.compile(r"aoti|aot_compile|aot_inductor|cpp_wrapper|cpp_extension|cutlass", re.IGNORECASE)
_PARTS = ("bin", "include", "lib", "nvvm")


def is_needed_by(bug: Bug) -> bool:
    return bool(_BUILDS_CPP.search(" ".join([bug.code, *bug.meta.env])))


def requirement(installed: Mapping[str, str]) -> str | None:
    """Name the further wheels that go with a build's CUDA runtime, if that came as a wheel."""
    for name, version in installed.items():
        if re.fullmatch(r"nvidia.cuda.runtime(.cu\d+)?", name):
            return f"cuda-toolkit[nvcc,cccl]=={'.'.join(version.split('.')[:2])}.*"
    return None


def assemble(packages: Iterable[Path], toolkit: Path) -> None:
    """Link what NVIDIA's wheels have put into these folders of packages into one folder."""
    for folder in packages:
        for part in (each for name in _PARTS for each in sorted(folder.glob(f"nvidia/*/{name}"))):
            # Hard links, since nvcc finds its other parts from where it really lies.
            shutil.copytree(part, toolkit / part.name, copy_function=_link, dirs_exist_ok=True)
    libraries = toolkit / "lib"
    # A linker looks for a library by its name without a version, and wheels cannot hold links.
    for library in [*sorted(libraries.glob("*.so.*")), *_driver()]:
        plain = libraries / f"{library.name.partition('.so.')[0]}.so"
        if not plain.exists():
            plain.symlink_to(library)


def _link(source: str, target: str) -> None:
    if not Path(target).exists():
        os.link(source, target)


def _driver() -> list[Path]:
    """Ask the loader where the driver's library is."""
    variables = os.environ | {"LD_PRELOAD": "libcuda.so.1", "LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run(["/bin/sh"], env=variables, capture_output=True, text=True, check=False).stdout
    return list(map(Path, re.findall(r"libcuda\.so\.1 => (/\S+)", listing)))
