"""Runs the Dockerfile's steps without a Docker engine, then tries each image. It needs root and debootstrap.

    python -m tests.support.images FOLDER --python310 PREFIX

Each stage becomes a root file system in FOLDER. A minimal debootstrap stands in for Debian's image, and
PREFIX, an installed Python 3.10, for /usr/local in Python's. A stage that is there already is kept.
"""

import argparse
import json
import shlex
import ssl
import subprocess
import sys
from pathlib import Path

from tests.support import dockerfile, wheels
from tests.support.processes import free_port

_TRUST = "/run/host-certificates.crt"
_MOUNTING = f"""
set -eu
root=$1 trust=$2; shift 2
mount --bind "$root" "$root"
mount --rbind /dev "$root/dev"
mount --types proc proc "$root/proc"
mount --rbind --options ro /sys "$root/sys"
cp --dereference --remove-destination /etc/resolv.conf /etc/hosts "$root/etc/"
cp --dereference "$trust" "$root{_TRUST}"
exec chroot "$root" "$@"
"""
_PYTHONS = """
from compilewatch_common.jobs import BuildSpec, Wheel
from compilewatch_worker.builds.interpreters import choose
for version, minors in {"2.0.1": (8, 9, 10, 11), "2.1.2": (10, 11), "2.15.0.dev20261201": (11, 12)}.items():
    names = [f"torch-{version}-cp3{n}-none-any.whl" for n in minors]
    files = [Wheel(filename=name, url="") for name in names]
    python = choose(BuildSpec(channel="c", device="cpu", version=version, index="", wheels=files), []).python
    print(version, python)
    assert python.startswith("/usr/")
"""


def enter(root, state, script):
    """Run a script in an image. As in docker-compose.yml, an ordinary user can gain no capabilities."""
    variables = state.variables | {"PIP_CERT": _TRUST, "SSL_CERT_FILE": _TRUST}
    variables["HOME"] = "/home/compilewatch" if state.user else "/root"
    ids = [f"--reuid={state.user}", f"--regid={state.user}", "--clear-groups"]
    user = ["setpriv", *ids, "--bounding-set=-all", "--no-new-privs"] if state.user else []
    environment = ["env", "-i", f"--chdir={state.folder}", *(f"{k}={v}" for k, v in variables.items())]
    alone = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    mounting = ["sh", "-c", _MOUNTING, "sh", root, ssl.get_default_verify_paths().cafile]
    subprocess.run([*alone, *mounting, *user, *environment, "sh", "-ec", script], check=True)


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", "--no-target-directory", source, target], check=True)


def build(folder, name, stage, python310):
    root = folder / "unfinished"
    subprocess.run(["rm", "-rf", "--one-file-system", root], check=True)
    if stage.parent.startswith("debian:"):
        suite = stage.parent.removeprefix("debian:").removesuffix("-slim")
        subprocess.run(["unshare", "--mount", "debootstrap", "--variant=minbase", suite, root], check=True)
    elif stage.parent.startswith("python:3.10"):
        _copy(python310, root / "usr/local")
    else:
        _copy(folder / stage.parent, root)
    for instruction, text, state in stage.steps:
        print(f"[{name}] {instruction} {text}", flush=True)
        if instruction == "RUN":
            enter(root, state, text)
        elif instruction == "COPY" and text.startswith("--from="):
            other, source, target = text.removeprefix("--from=").split()
            _copy(folder / other / source[1:], root / target[1:])
        elif instruction == "COPY":
            source, target = text.split()
            assert source in (".", *dockerfile.context()) and target.endswith("/")
            for each in dockerfile.context() if source == "." else [source]:
                _copy(dockerfile.ROOT / each, root / target[1:] / each)
    root.rename(folder / name)


def try_server(root, state):
    state = state.after("ENV", f"COMPILEWATCH_HOST=127.0.0.1 COMPILEWATCH_PORT={free_port()}")
    waiting = f"until {state.health}; do kill -0 $!; sleep 2; done"
    enter(root, state, f"id; git --version; {shlex.join(state.command)} & {waiting}; kill $!; wait $!")


def try_worker(root, state):
    """Check that a worker installs the real CPU wheel and finds a wrong result inside the sandbox."""
    wheel, script = wheels.real_torch_wheel(), "pt185517.py"
    _copy(wheel, root / "srv/wheels" / wheel.name)
    _copy(dockerfile.ROOT / "catalog" / script, root / "srv" / script)
    channels = shlex.quote(json.dumps([{"name": "release-cpu", "index": "/srv/wheels"}]))
    check = f"compilewatch check --json --torch {wheels.TORCH_VERSION} /srv/{script} >found || true"
    enter(root, state, f"id; python -c {shlex.quote(_PYTHONS)}; COMPILEWATCH_CHANNEL={channels} {check}")
    found = json.loads((root / "data/found").read_text())
    print(found)
    assert (found["kind"], found["is_reference"], found["sandbox_gaps"]) == ("wrong", True, [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--python310", type=Path, required=True)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    stages = dockerfile.stages()
    for name, stage in stages.items():
        if not (options.folder / name).exists():
            build(options.folder, name, stage, options.python310)
    try_server(options.folder / "server", stages["server"].state)
    try_worker(options.folder / "worker-cuda", stages["worker-cuda"].state)
    print("Every stage was built, and both images work.", file=sys.stderr)
