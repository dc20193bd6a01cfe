"""Gets a suite's project ready for a build: builds its wheel in the sandbox, and installs that."""

import base64
import io
import os
import shutil
import tempfile
import threading
import tomllib
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.projects import SOURCE, TREE, can_be_pinned, read_test_file, without_torch
from compilewatch_common.tasks import ListTests, Task
from compilewatch_worker.builds import cuda_toolkit
from compilewatch_worker.builds.store import Installed, Store
from compilewatch_worker.builds.trees import Tree
from compilewatch_worker.running.passes import Bench, Extras, Passes
from compilewatch_worker.system.machine import InfraError

_BUILD_SECONDS = 1800
_BUILD = """import functools, importlib, os, shutil, sys
shutil.copytree({source!r}, "source")
os.chdir("source")
sys.path[:0] = [os.path.abspath(each) for each in {paths!r}]
module, _, attribute = {backend!r}.partition(":")
backend = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
os.mkdir("../dist")
backend.build_wheel(os.path.abspath("../dist"))
"""
# The archive has no git history to take a version from.
_VARIABLES = {"SETUPTOOLS_SCM_PRETEND_VERSION": "0.0.0"}


class UnusableProject(Exception):
    """A project cannot be built or installed on this build."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class Projects:
    """The projects of the present job, and the trees of tests that lie on this machine."""

    def __init__(self, store: Store, scratch: Path) -> None:
        self.trees: dict[str, Tree] = {}
        """By a bug's id."""
        self._store, self._scratch = store, scratch
        self._archives: Mapping[str, str] = {}
        self._failed: dict[str, UnusableProject] = {}
        self._building = threading.Lock()

    def offer(self, archives: Mapping[str, str]) -> None:
        self._archives, self._failed = archives, {}

    def extras(self, bench: Bench, installed: Installed, task: Task) -> Extras:
        """Install what a bug needs beyond the build: packages, pytest, its suite's project, a toolkit."""
        bug = task.bug
        present, wanted, tree = bench.warm.facts.packages, bug.meta.dependencies, self.trees.get(bug.id)
        packages, tools, pins = [], [], []
        if bug.meta.suite:
            folder = self._built(bench, installed, bug.meta.suite)
            project = distributions(path=[str(folder / "installed")])
            own = [each for dist in project for each in dist.requires or []]
            packages, tree = [folder / "installed"], Tree.whole(folder / TREE)
            wanted = [*without_torch(own), *wanted]
        if wanted:
            packages.append(self._store.layer(installed, present, wanted))
            added = distributions(path=[str(packages[-1])])
            pins = sorted(f"{dist.name}=={dist.version}" for dist in added if can_be_pinned(dist.name))
        if (bug.meta.test or isinstance(task, ListTests)) and "pytest" not in present:
            tools.append(self._store.layer(installed, present, ["pytest"]))
        extras = Extras(packages=packages, tools=tools, tree=tree, pins=pins)
        # Only a build that we have installed has an index. Someone else's uses the machine's toolkit.
        may_get_toolkit = bench.device == "cuda" and installed.index and "CUDA_HOME" not in os.environ
        wants_toolkit = may_get_toolkit and cuda_toolkit.is_needed_by(self.with_file(bug, extras))
        if wants_toolkit and (toolkit := self._store.toolkit(installed, present)):
            variables = {"CUDA_HOME": str(toolkit), "CUDACXX": str(toolkit / "bin" / "nvcc")}
            return replace(extras, readable=[toolkit], variables=variables)
        return extras

    @staticmethod
    def with_file(bug: Bug, extras: Extras) -> Bug:
        """Give a suite's test the file that defines it, from its project."""
        if not (bug.meta.suite and bug.meta.test and extras.tree):
            return bug
        content = (extras.tree.root / bug.script_name).read_bytes()
        return Bug(**bug.model_dump(), test_file=read_test_file(content, bug.script_name))

    def _built(self, bench: Bench, installed: Installed, suite: str) -> Path:
        # A copy from an earlier job may lie here. Only a job that brings the project may have it.
        if suite not in self._archives:
            raise InfraError("the suite's project has changed, or is gone")

        def make(folder: Path) -> Path:
            with zipfile.ZipFile(io.BytesIO(base64.b64decode(self._archives[suite]))) as archive:
                archive.extractall(folder)
            return next((folder / SOURCE).glob("*.whl"), None) or self._wheel(bench, installed, folder)

        with self._building:
            if suite not in self._failed:
                try:
                    return self._store.project(installed, suite, make)
                except UnusableProject as error:
                    self._failed[suite] = error
            raise self._failed[suite]

    def _wheel(self, bench: Bench, installed: Installed, folder: Path) -> Path:
        """Run the project's build backend as a script is run: confined, with the build's torch at hand."""
        source = folder / SOURCE
        pyproject = source / "pyproject.toml"
        try:
            config = tomllib.loads(pyproject.read_text("utf-8-sig")) if pyproject.exists() else {}
        except ValueError as error:
            raise UnusableProject(f"its pyproject.toml cannot be read: {error}") from error
        system = config.get("build-system", {})
        script = _BUILD.format(
            source=str(source),
            paths=system.get("backend-path", []),
            backend=system.get("build-backend", "setuptools.build_meta:__legacy__"),
        )
        requirements = without_torch([*system.get("requires", ["setuptools"]), "wheel"])
        layer = self._store.layer(installed, bench.warm.facts.packages, requirements)
        extras = Extras(packages=[layer], readable=[source])
        bug = Bug(id="build", script=script, meta=Metadata(timeout=_BUILD_SECONDS, env=_VARIABLES))
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            passes = Passes(bench, bug, Path(name), extras)
            trace = passes.identity()
            if not trace.started:
                raise InfraError(
                    f"the project's build could not start: {'; '.join(trace.sandbox_gaps)}", trace.output
                )
            assert trace.scratch
            for wheel in trace.scratch.glob("dist/*.whl") if trace.succeeded else ():
                if wheel.resolve() == trace.scratch.resolve() / "dist" / wheel.name and wheel.is_file():
                    return Path(shutil.copy(wheel, folder))
            cause = trace.raised.brief if trace.raised else trace.death if trace.died else "it made no wheel"
            raise UnusableProject(
                passes.storable(f"the project could not be built: {cause}"), passes.storable(trace.output)
            )
