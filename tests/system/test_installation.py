import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from pydantic import BaseModel
from uv import find_uv_bin

from compilewatch.main import COMMANDS
from compilewatch_common.settings import Settings
from tests.support.processes import compilewatch, eventually, free_port

ROOT = Path(__file__).parents[2]


def test_a_wheel_installed_elsewhere_serves_the_bundled_catalog_and_history(tmp_path):
    uv, venv, port = find_uv_bin(), tmp_path / "venv", free_port()
    subprocess.run([uv, "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    pinned = ["--constraints", ROOT / "requirements.txt"]
    subprocess.run(
        [uv, "pip", "install", "-q", "--python", venv, *pinned, *tmp_path.glob("*.whl")], check=True
    )
    command = venv / "bin" / "compilewatch"
    outside = {"cwd": tmp_path, "env": os.environ | {"COMPILEWATCH_DATA": "data", "PYTHONPATH": ""}}
    subprocess.run([command, "import", "--bundled"], check=True, **outside)
    with subprocess.Popen([command, "serve", "--port", str(port)], **outside) as server:
        try:
            site = f"http://127.0.0.1:{port}"
            bugs = {
                bug["id"]: bug for bug in eventually(lambda: httpx.get(f"{site}/api/v1/bugs")).json()["items"]
            }
            assert "Fails from 2.5.1 to 2.12.1; fixed in 2.13.0" in httpx.get(f"{site}/bugs/pt183370").text
            assert httpx.get(f"{site}/static/style.css").is_success
        finally:
            server.terminate()
    standings = {
        name: bug["standing"]["release-cpu"] for name, bug in bugs.items() if "cpu" in bug["devices"]
    }
    fixes = {"pt120292": "2.6.0", "pt135083": "2.6.0", "pt183370": "2.13.0"}
    assert {name: standings[name]["since"] for name in fixes} == fixes
    # This fails when a catalog script is edited, or the harness version raised, without a new export.
    assert all(standing["as_of"] for standing in standings.values())
    assert [standings[name]["status"] for name in ("pt93371", "pt112411")] == ["never_reproduced"] * 2


@pytest.mark.parametrize("command", ["up", "sweep"])
def test_a_missing_compiler_is_named_before_any_work(command, tmp_path):
    done = compilewatch(command, "--data", tmp_path / "data", env=os.environ | {"CXX": "absent++"})
    assert (done.returncode, "apt install g++" in done.stderr) == (2, True)
    assert not (tmp_path / "data").exists()


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "try --port" in compilewatch("serve", "--port", taken.getsockname()[1]).stderr


@pytest.mark.parametrize("arguments", [[], ["--python", "/absent/python"], ["--torch", "newest of all"]])
def test_check_exits_125_when_it_cannot_tell(arguments):
    done = compilewatch("check", "x.py", *arguments)
    assert (done.returncode, done.stderr[:6]) == (125, "error:")


def test_a_token_is_shown_once_and_never_stored(tmp_path):
    token = compilewatch("token", "create", "bot", "--data", tmp_path).stdout.strip()
    assert compilewatch("token", "list", "--data", tmp_path).stdout.startswith("bot\t")
    assert token.startswith("cw_")
    assert all(token.encode() not in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.database("sqlite")
def test_every_command_setting_and_route_is_documented(client):
    manual = re.sub(r"\{\w*id\}", "{id}", "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md")))
    tables = [
        field.default for field in Settings.model_fields.values() if isinstance(field.default, BaseModel)
    ]
    keys = [name for table in (Settings, *map(type, tables)) for name in table.model_fields]
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    routes = [re.sub(r"\{\w*id\}", "{id}", path.removeprefix("/api/v1")) for path in paths]
    assert [name for name in COMMANDS if not re.search(rf"`{name.split()[0]}\b", manual)] == []
    assert [name for name in keys if not re.search(rf"[`[.]{name}[]`. ]", manual)] == []
    assert [route for route in routes if route not in manual] == []
