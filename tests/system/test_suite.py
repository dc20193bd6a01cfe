"""A library's tests over three real nightlies, of which the second has a fault."""

import pytest
from fastapi.testclient import TestClient

from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from tests.support.index import NightlyIndex
from tests.support.processes import compilewatch
from tests.support.receivers import WebhookReceiver
from tests.support.suites import write_project

pytestmark = [pytest.mark.torch, pytest.mark.scenario]

MODEL = """
import torch
from transformers import AutoModel

def test_model():
    model = AutoModel.from_pretrained("distilbert/distilgpt2", n_layer=1).eval()
    with torch.no_grad():
        torch.compile(model)(torch.arange(8)[None], use_cache=False)
"""
SUITE = """
[[suite]]
name = "tiny"
project = "tiny"
models = ["distilbert/distilgpt2"]
dependencies = ["transformers"]
"""


def test_the_one_test_that_meets_the_fault_regresses_and_is_fixed_with_one_alert_each(tmp_path, torch_wheel):
    (tmp_path / "bugs").mkdir()
    write_project(tmp_path / "tiny", test_model=MODEL)
    config = tmp_path / "sweep.toml"
    with (
        NightlyIndex(torch_wheel, tmp_path, fault=(20260102, 20260102)) as index,
        WebhookReceiver() as author,
    ):
        channel = f'[[channel]]\nname = "nightly-cpu"\nindex = "{index.url}"\n'
        config.write_text(f'data = "data"\ncatalog = ["bugs"]\n{channel}{SUITE}{author.config}')
        token = compilewatch("token", "create", "bot", "--config", config).stdout.strip()
        with Service(load_settings(config)) as service:
            client, counts = TestClient(create_app(service.web)), []
            for date in (20260101, 20260102, 20260103):
                index.publish(date)
                done = compilewatch("sweep", "--config", config)
                assert done.returncode == 0, done.stderr
                counts.append(client.get("/api/v1/suites/tiny").json()["counts"])
                if date == 20260101:
                    author.subscribe(client, {"Authorization": f"Bearer {token}"}, label="suite: tiny")
    assert counts == [{"passing": 3}, {"passing": 2, "failing": 1}, {"passing": 3}]
    told = [[(each["type"], each["title"]) for each in digest["changes"]] for digest in author.digests]
    assert told == [[(kind, "tests/test_layers.py::test_layer[sinh]")] for kind in ("regressed", "fixed")]
    assert len(author.payloads) == 2
