"""Runs a workflow's own steps from its YAML file, each job in an empty folder.

    with Hosting(tmp_path) as hosting:
        fork = Fork(tmp_path, hosting, secrets={"TRACKER_KEY": ...})
        run = fork.run()  # as by hand; or run(schedule=NIGHT), or rerun(run)

A `run:` step gets what the file gives it, GitHub's default variables, and of this machine's only those that
find programs and the package index. Each `uses:` action has a stand-in, which takes only inputs that the
real one has. `sudo` does nothing.
"""

import io
import itertools
import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.expressions import fill, holds
from tests.support.hosting import REPOSITORY, REPOSITORY_ID

ROOT = Path(__file__).parents[2]
TRACKER = yaml.safe_load((ROOT / ".github" / "workflows" / "tracker.yml").read_text())
_TRIGGERS = TRACKER[True]  # YAML reads the key `on` as true.
NIGHT, GPU_HOUR = (each["cron"] for each in _TRIGGERS["schedule"])
_CHECKED_OUT = ".github", "scripts", "run", "requirements.txt", "pyproject.toml"
_MACHINE = re.compile(r"(?i)PATH|LANG|CXX|(SSL|UV|PIP)_.*|.*_PROXY|.*_CA_BUNDLE")


@dataclass
class Run:
    id: int
    github: dict
    inputs: dict
    attempt: int = 1
    jobs: dict = field(default_factory=dict)
    """Each job's `result` and `outputs`, as in the `needs` context."""
    log: str = ""

    @property
    def results(self):
        """Of the jobs that were not skipped."""
        return {name: job["result"] for name, job in self.jobs.items() if job["result"] != "skipped"}

    @property
    def is_green(self):
        return set(self.results.values()) == {"success"}


@dataclass
class Step:
    """A `run:` step that has just been started."""

    name: str
    process: subprocess.Popen
    env: dict
    permissions: dict
    folder: Path
    """It holds the workspace, the temporary folder and the home."""


class Fork:
    def __init__(self, folder, hosting, secrets):
        self.hosting, self.secrets, self.vars = hosting, secrets, {}
        self.tree = folder / "fork"
        """The files on the default branch."""
        self.command = Path(sys.executable).with_name("compilewatch")
        """What installing compilewatch would give."""
        self.runners = {"ubuntu-24.04": "github-hosted"}
        self.watch = lambda step: None
        """Called with each `Step`, which is then waited for."""
        self._machine, self._programs = folder / "machine", folder / "programs"
        self._ids = itertools.count(1)
        self.tree.mkdir()
        for name in _CHECKED_OUT:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, self.tree / name)
        self.install("sudo", "")

    def install(self, name, script):
        """Put a shell script first on the runners' PATH."""
        self._programs.mkdir(exist_ok=True)
        (self._programs / name).write_text(f"#!/bin/sh\n{script}")
        (self._programs / name).chmod(0o755)
        return self._programs / name

    def run(self, schedule=None, branch="main", **inputs):
        defaults = {name: each["default"] for name, each in _TRIGGERS["workflow_dispatch"]["inputs"].items()}
        assert inputs.keys() <= defaults.keys()
        github = {"ref": f"refs/heads/{branch}", "ref_name": branch, "event": {"schedule": schedule}}
        github["event_name"] = "schedule" if schedule else "workflow_dispatch"
        return self._attempt(Run(next(self._ids), github, {} if schedule else defaults | inputs))

    def rerun(self, run, job=None):
        """Re-run a job and those that need it. Re-running all jobs removes the run's artifacts."""
        if job is None:
            self.hosting.artifacts = [each for each in self.hosting.artifacts if each.run != run.id]
        kept = {
            name: result
            for name, result in run.jobs.items()
            if job and job not in (name, *TRACKER["jobs"][name].get("needs", []))
        }
        return self._attempt(Run(run.id, run.github, run.inputs, run.attempt + 1, kept))

    def _attempt(self, run):
        self.hosting.jobs, self.hosting.is_cancelled = {}, False
        for name, job in TRACKER["jobs"].items():
            run.jobs[name] = run.jobs.get(name) or self._job(run, name, job)
        if "queued" in self.hosting.jobs.values():
            assert self.hosting.is_cancelled, "the run would wait a day for a runner"
        return run

    def _job(self, run, name, job):
        permissions = job.get("permissions", TRACKER["permissions"])
        needs = {each: run.jobs[each] for each in job.get("needs", [])}
        own = {"job": name, "run_id": str(run.id), "run_attempt": str(run.attempt), "repository": REPOSITORY}
        context = {
            "github": run.github | own | {"token": self.hosting.new_token(permissions)},
            "inputs": run.inputs,
            "needs": needs,
            "secrets": self.secrets,
            "vars": self.vars,
            "always()": True,
            "cancelled()": self.hosting.is_cancelled,
            "success()": all(each["result"] == "success" for each in needs.values()),
        }
        if not holds(job.get("if"), context):
            return {"result": "skipped", "outputs": {}}
        if not (environment := self.runners.get(fill(job["runs-on"], context))):
            self.hosting.jobs[name] = "queued"
            return {"result": "cancelled", "outputs": {}}
        for folder in ("workspace", "temp", "home"):
            (self._machine / folder).mkdir(parents=True)
        context["runner"] = {"temp": str(self._machine / "temp"), "environment": environment}
        given = TRACKER.get("env", {}) | job.get("env", {})
        context |= {"env": {key: fill(value, context) for key, value in given.items()}, "steps": {}}
        context["success()"] = True
        try:
            for step in job["steps"]:
                outcome, outputs = "skipped", {}
                if holds(step.get("if"), context):
                    outputs = (self._uses if "uses" in step else self._run)(run, step, context, permissions)
                    outcome = "failure" if outputs is None else "success"
                    run.log += f"[{name}] {step.get('name') or step['uses']}: {outcome}\n"
                context["steps"][step.get("id")] = {"outcome": outcome, "outputs": outputs}
                context["success()"] &= outcome != "failure"
        finally:
            shutil.rmtree(self._machine)
        self.hosting.jobs[name] = "completed"
        outputs = {key: fill(value, context) for key, value in job.get("outputs", {}).items()}
        return {"result": "success" if context["success()"] else "failure", "outputs": outputs}

    def _run(self, run, step, context, permissions):
        """Run a step as `shell: bash` does. Return its outputs, or None if it fails."""
        script, exported, log = (self._machine / "temp" / name for name in ("step.sh", "set-env", "step.log"))
        script.write_text(fill(step["run"], context))
        exported.write_text("")
        env = {name: value for name, value in os.environ.items() if _MACHINE.fullmatch(name)}
        env |= {"PATH": f"{self._programs}:{env['PATH']}", "HOME": str(self._machine / "home")}
        for name in ("ref", "ref_name", "repository", "run_id", "run_attempt", "job", "event_name"):
            env[f"GITHUB_{name.upper()}"] = context["github"][name]
        env |= {"GITHUB_API_URL": self.hosting.api_url, "GITHUB_REPOSITORY_ID": str(REPOSITORY_ID)}
        env |= {"GITHUB_ENV": str(exported), "RUNNER_TEMP": context["runner"]["temp"], "CI": "true"}
        env |= context["env"] | {name: fill(value, context) for name, value in step.get("env", {}).items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            with subprocess.Popen(command, cwd=self._machine / "workspace", env=env, **streams) as process:
                try:
                    self.watch(Step(step["name"], process, env, permissions, self._machine))
                    process.wait()
                finally:
                    process.kill()
        run.log += log.read_text()
        context["env"] |= dict(line.split("=", 1) for line in exported.read_text().splitlines())
        return None if process.returncode else {}

    def _uses(self, run, step, context, permissions):
        """Do what an action does. Return its outputs, or None if it fails."""
        given = {name.replace("-", "_"): fill(value, context) for name, value in step["with"].items()}
        action = {
            "actions/checkout@v5": self._checkout,
            "actions/setup-python@v6": self._setup_python,
            "actions/upload-artifact@v7": self._upload_artifact,
            "actions/upload-pages-artifact@v5": self._upload_pages_artifact,
            "actions/deploy-pages@v5": self._deploy_pages,
        }[step["uses"]]
        return action(run, context["github"]["token"], **given)

    def _checkout(self, run, token, ref="", persist_credentials="true"):
        assert ref == run.github["ref"], "a re-run would get its old commit"
        assert "contents" in self.hosting.tokens[token]
        shutil.copytree(self.tree, self._machine / "workspace", dirs_exist_ok=True)
        if persist_credentials != "false":
            (self._machine / "workspace" / "git-credentials").write_text(token)
        return {}

    def _setup_python(self, run, token, python_version):
        """Leave a .venv that `scripts/prepare` finds up to date, so that nothing is installed."""
        workspace = self._machine / "workspace"
        (workspace / ".venv" / "bin").mkdir(parents=True)
        (workspace / ".venv" / "bin" / "compilewatch").symlink_to(self.command)
        stamp = "(pwd; cat requirements.txt pyproject.toml | cksum) >.venv/requirements.txt.installed"
        subprocess.run(["sh", "-c", stamp], cwd=workspace, check=True)
        return {}

    def _upload_artifact(self, run, token, name, path, if_no_files_found="warn", compression_level="6"):
        if not Path(path).exists():
            return None if if_no_files_found == "error" else {}
        return self._store(run, name, {Path(path).name: Path(path).read_bytes()})

    def _upload_pages_artifact(self, run, token, path, name="github-pages"):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            for file in filter(Path.is_file, Path(path).rglob("*")):
                if not any(part.startswith(".") for part in file.relative_to(path).parts):
                    archive.add(file, file.relative_to(path))
        return self._store(run, name, {"artifact.tar": packed.getvalue()})

    def _store(self, run, name, files):
        if any((each.run, each.name) == (run.id, name) for each in self.hosting.artifacts):
            return None
        return {
            "artifact-id": str(self.hosting.upload(name, run.id, files, branch=run.github["ref_name"]).id)
        }

    def _deploy_pages(self, run, token, artifact_name="github-pages"):
        assert {"pages": "write", "id-token": "write"}.items() <= self.hosting.tokens[token].items()
        (site,) = (
            each for each in self.hosting.artifacts if (each.run, each.name) == (run.id, artifact_name)
        )
        self.hosting.deploy(site)
        return {"page_url": f"{self.hosting.site_url}/"}


def secrets_within_reach(step, fork):
    """List where a step could find a secret or a token: in its variables, or in the runner's own files.

    Installed builds are passed over, since they are large and come from the index.
    """
    values = [value for value in (*fork.secrets.values(), *fork.hosting.tokens) if value]
    places = [name for name, text in step.env.items() if any(value in text for value in values)]
    search = [
        "grep",
        "-rlsF",
        "--exclude-dir=builds",
        *(f"--regexp={value}" for value in values),
        step.folder,
    ]
    places += subprocess.run(search, capture_output=True, text=True, check=False).stdout.splitlines()
    return places + [f"{scope}: write" for scope, level in step.permissions.items() if level == "write"]
