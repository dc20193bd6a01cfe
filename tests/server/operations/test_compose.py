"""docker-compose.yml without an engine: its commands, variables and health checks, as local processes."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support import dockerfile, wheels
from tests.support.processes import eventually, free_port
from tests.support.services import Postgres, Redis, program

TEXT = (dockerfile.ROOT / "docker-compose.yml").read_text()
VARIABLE = re.compile(r"\$\{(\w+):([?-])([^}]*)\}")
WORKERS = ("worker", "worker-cuda")


def make_env(folder):
    (folder / "scripts").mkdir(exist_ok=True)
    subprocess.run([shutil.copy(dockerfile.ROOT / "scripts/make-env", folder / "scripts")], check=True)
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


@pytest.fixture
def secrets(tmp_path):
    return make_env(tmp_path)


@pytest.fixture
def services(secrets):
    text = VARIABLE.sub(lambda match: secrets[match[1]] if match[2] == "?" else match[3], TEXT)
    assert "$" not in text
    return yaml.safe_load(text)["services"]


def test_secrets_have_no_default_and_are_made_once(secrets, tmp_path):
    assert {name for name, sign, _ in VARIABLE.findall(TEXT) if sign == "?"} == set(secrets)
    assert not [name for name, sign, _ in VARIABLE.findall(TEXT) if sign == "-" and name in secrets]
    assert len({value for value in secrets.values() if re.fullmatch("[0-9a-f]{48}", value)}) == 3
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert make_env(tmp_path) == secrets


def test_only_the_web_port_is_published_and_workers_are_kept_from_the_database(services, secrets):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"server": ["127.0.0.1:8000:8000"]}
    for worker in map(services.get, WORKERS):
        assert set(worker["networks"]).isdisjoint(services["postgres"]["networks"])
        assert set(worker["volumes"]).isdisjoint(services["server"]["volumes"])
        assert secrets["POSTGRES_PASSWORD"] not in str(worker)


def test_the_images_are_unprivileged_and_keep_their_data_on_a_volume(services):
    for service in filter(lambda service: "build" in service, services.values()):
        image = dockerfile.stages()[service["build"]["target"]].state
        assert image.user != 0
        assert [volume.split(":")[1] for volume in service["volumes"]] == [
            image.variables["COMPILEWATCH_DATA"]
        ]
        assert service["security_opt"] == ["no-new-privileges:true"] and "privileged" not in service
        if "worker" in service["command"]:
            assert image.variables["COMPILEWATCH_SANDBOX"] == "required"
            assert image.command == service["command"]


class Stack(contextlib.ExitStack):
    """Hosts become loopback ports, volumes and /tmp become folders, and nothing else is changed."""

    def __init__(self, services, folder, env_files):
        super().__init__()
        self.services, self.folder, self.env_files = services, folder, env_files
        self.ports, self.processes = {8000: free_port()}, {}

    def up(self, name):
        service = self.services[name]
        for other, need in service.get("depends_on", {}).items():
            if other not in self.processes:
                self.up(other)
            if need["condition"] == "service_completed_successfully":
                assert self.processes[other].wait() == 0, self.log(other)
            else:
                self.wait_until_healthy(other)
        if "build" in service:
            with (self.folder / f"{name}.log").open("w") as log:
                process = subprocess.Popen(service["command"], env=self.variables(name), stderr=log)
            self.enter_context(process)
            self.callback(process.kill)
        else:
            process = self._stand_in_for_image(name, service["environment"], service["command"][1:]).process
        self.processes[name] = process

    def _stand_in_for_image(self, name, variables, arguments):
        if name == "redis":
            server = self.enter_context(Redis(variables["REDISCLI_AUTH"], arguments=arguments))
            self.ports[6379] = server.port
        else:
            user, password = variables["POSTGRES_USER"], variables["POSTGRES_PASSWORD"]
            server = self.enter_context(Postgres(password, user=user, arguments=arguments))
            server.new_database(name=user)
            self.ports[5432] = server.port
        return server

    def image(self, name):
        build = self.services[name].get("build")
        return dockerfile.stages()[build["target"]].state if build else dockerfile.State()

    def local(self, name, text):
        text = re.sub(r"\b(postgres|redis|server)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(r"\b(5432|6379|8000)\b", lambda port: str(self.ports[int(port[0])]), text)
        volume = self.services[name]["volumes"][0].partition(":")[0]
        return re.sub("^/data", str(self.folder / volume), re.sub("^/tmp/", f"{self.folder}/{name}.", text))

    def variables(self, name):
        service = self.services[name]
        found = {key: self.local(name, value) for key, value in self.image(name).variables.items()}
        for file in service.get("env_file", []):
            found |= self.env_files[file["path"]]
        found |= {key: self.local(name, value) for key, value in service["environment"].items()}
        programs = [Path(sys.executable).parent, Path(program("pg_isready")).parent, os.environ["PATH"]]
        return found | {"PATH": os.pathsep.join(map(str, programs)), "HOME": str(self.folder / "home")}

    def is_healthy(self, name):
        test = self.services[name].get("healthcheck", {}).get("test", ["CMD-SHELL", self.image(name).health])
        form, *words = (self.local(name, word) for word in test)
        command = ["sh", "-c", *words] if form == "CMD-SHELL" else words
        return not subprocess.run(command, env=self.variables(name), capture_output=True).returncode

    def wait_until_healthy(self, name):
        eventually(lambda: self.processes[name].poll() is not None or self.is_healthy(name))
        assert self.processes[name].poll() is None, self.log(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()


@pytest.mark.services
def test_the_stack_starts_and_a_job_goes_through_a_worker(services, secrets, tmp_path):
    """The build is a stand-in that cannot compile, so the result is `infra` and no verdict is claimed."""
    for package in ("torch", "numpy", "setuptools"):
        wheels.stand_in(tmp_path / "wheels", package)
    env_files = {
        "server.env": {"COMPILEWATCH_CHANNEL": json.dumps([{"name": "own", "index": f"{tmp_path}/wheels"}])},
        "worker.env": {"UV_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""},
    }
    with Stack(services, tmp_path, env_files) as stack:
        for name in WORKERS:
            stack.up(name)
        assert set(stack.processes) == set(services)
        stack.wait_until_healthy("worker")
        site = f"http://127.0.0.1:{stack.ports[8000]}"

        point = eventually(lambda: httpx.get(f"{site}/api/v1/bugs/pt120292/history").json()["items"])[0]
        run = httpx.get(f"{site}/api/v1/runs/{point['run']}").json()
        assert (run["verdict"], run["channel"], run["build"]) == ("infra", "own", "2.5.0")
        assert run["trouble"] == "broken"  # The stand-in for torch was installed, and then discarded.
        assert list((tmp_path / "builds-cpu").rglob("2.5.0-*.lock"))
        assert not list(tmp_path.rglob("*.db"))
        refusing = 'compilewatch_workers{device="cuda",state="refusing"} 1.0'
        eventually(lambda: refusing in httpx.get(f"{site}/metrics").text)
        assert not stack.is_healthy("worker-cuda")
        assert "no working GPU" in stack.log("worker-cuda")

        for name in (*WORKERS, "server"):
            stack.processes[name].terminate()
            assert stack.processes[name].wait() == 0
            assert not stack.is_healthy(name)
            lines = stack.log(name).splitlines()
            assert lines and all(json.loads(line)["message"] for line in lines)
            assert not [secret for secret in secrets.values() if secret in stack.log(name)]
