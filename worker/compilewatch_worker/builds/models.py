"""Fetches the Hugging Face models that a bug names, and lays them out as a cache for its runs."""

import contextlib
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, StringConstraints, ValidationError

from compilewatch_common.settings import Settings
from compilewatch_common.targets import shown_size
from compilewatch_worker.builds.store import Store
from compilewatch_worker.system.machine import InfraError
from compilewatch_worker.system.processes import tethered

LISTING_SECONDS = 120
DOWNLOAD_SECONDS = 3600
_HUB = Path(__file__).with_name("hub.py")
_COMMIT = r"^[0-9a-f]{40}$"


class ModelTooLarge(Exception):
    """A model's files are over `model_size_limit`."""


class Model(NamedTuple):
    name: str
    revision: str
    commit: str
    files: Path

    @property
    def has_weights(self) -> bool:
        return any(self.files.rglob("*.safetensors"))


class _Listing(BaseModel):
    commit: Annotated[str, StringConstraints(pattern=_COMMIT)]
    sizes: dict[str, int]


class Models:
    """The models on disk. They share the builds' budget, and are evicted as builds are."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store

    @contextlib.contextmanager
    def use(self, entry: str, commit: str | None) -> Iterator[Model]:
        """Hold an entry of `models` on disk, at `commit` or else at the commit that it first named here."""
        name, _, revision = entry.partition("@")
        revision = revision or "main"
        commit = commit or self._kept_commit(name, revision)
        if not re.fullmatch(_COMMIT, commit):
            raise InfraError(f"the commit kept for the model {entry} is damaged")
        folder = self._store.models / f"{name.replace('/', '--')}-{commit}"
        with self._store.holding(folder) as is_whole:
            if not is_whole:
                self._fetch(name, commit, folder)
            yield Model(name, revision, commit, folder / "files")

    def _kept_commit(self, name: str, revision: str) -> str:
        """Resolve a revision once, so that a change to the model is never taken for one in PyTorch."""
        key = hashlib.sha256(f"{name}@{revision}".encode()).hexdigest()[:16]
        kept = self._settings.data / "model-commits" / key
        with FileLock(f"{kept}.lock"):
            if not (kept.exists() and kept.stat().st_size):
                kept.write_text(_listing(name, revision).commit)
            return kept.read_text()

    def _fetch(self, name: str, commit: str, folder: Path) -> None:
        sizes = _listing(name, commit).sizes
        size, limit = sum(sizes.values()), self._settings.model_size_limit
        if size > limit:
            raise ModelTooLarge(
                f"the model {name} takes {shown_size(size)}, and `model_size_limit` is {shown_size(limit)}"
            )
        download = partial(_ask_hub, DOWNLOAD_SECONDS, "download", name, commit, folder / "files", *sizes)
        self._store.fill(folder, download, size)


def offline_cache(folder: Path, models: Iterable[Model]) -> dict[str, str]:
    """Link the models into `folder` as huggingface_hub's cache, and return the variables that point to it."""
    for model in models:
        root = folder / f"models--{model.name.replace('/', '--')}"
        snapshot = root / "snapshots" / model.commit
        snapshot.parent.mkdir(parents=True, exist_ok=True)
        if not snapshot.exists():
            snapshot.symlink_to(model.files)
        # A script that names no revision gets the bug's.
        for revision in (model.revision, "main"):
            ref = root / "refs" / revision
            if revision == model.revision or not ref.exists():
                ref.parent.mkdir(parents=True, exist_ok=True)
                ref.write_text(model.commit)
    places = dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), str(folder))
    return places | dict.fromkeys(("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"), "1")


def _listing(name: str, revision: str) -> _Listing:
    try:
        return _Listing.model_validate_json(_ask_hub(LISTING_SECONDS, "list", name, revision))
    except ValidationError as error:
        raise InfraError(f"the model {name} could not be fetched: the Hub named no commit") from error


def _ask_hub(seconds: float, verb: str, name: str, *arguments: object) -> bytes:
    # Xet would keep a second copy of each file, outside the disk budget.
    variables = os.environ | dict.fromkeys(("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_PROGRESS_BARS"), "1")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    failed = f"the model {name} could not be fetched"
    with tethered([sys.executable, "-P", _HUB, verb, name, *arguments], env=variables, **pipes) as process:
        try:
            answer, complaint = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired as error:
            raise InfraError(f"{failed}: it took more than {seconds:g} s") from error
    if process.returncode:
        log = re.sub(r"://[^/@\s]+@", "://", complaint.decode(errors="replace")).strip()
        raise InfraError(f"{failed}: {log.splitlines()[-1][:300] if log else 'the download was killed'}", log)
    return answer
