"""A bug's `models` inside a real run."""

import json

import pytest

from tests.support.hub import Hub
from tests.worker.harness import faulty

pytestmark = pytest.mark.torch

READS = """
root = os.environ["HF_HUB_CACHE"] + "/models--own--tiny"
path = f"{root}/snapshots/{open(root + '/refs/main').read()}/config.json"
for file in (path, root + "/refs/main"):
    try:
        open(file, "a")
    except PermissionError:
        print("read-only", open(path).read(), "offline", os.environ["HF_HUB_OFFLINE"])
torch.compile(torch.neg, backend="eager")(x)
"""
LOADS = """
import torch, transformers
tokens = transformers.AutoTokenizer.from_pretrained({name!r})("One small step", return_tensors="pt")
model = transformers.AutoModel.from_pretrained({name!r}).eval()
with torch.no_grad():
    torch.compile(model, backend="eager")(**tokens)
"""


def test_a_model_is_read_only_and_offline_and_a_failed_download_is_infra(judge, monkeypatch):
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        commit = hub.push("own/tiny", {"config.json": json.dumps({"layers": 1}).encode()})
        outcome = judge(faulty.PREAMBLE + READS, {"models": ["own/tiny"]})
        assert (outcome.verdict, outcome.environment.models) == ("pass", {"own/tiny": commit}), outcome.log
        assert outcome.log.endswith('read-only {"layers": 1} offline 1\n' * 2)

        outcome = judge("import torch\nraise OSError\n", {"models": ["own/tiny"]})
        assert (outcome.verdict, "own/tiny has no safetensors weights" in outcome.reason) == ("skip", True)

        outcome = judge("", {"models": ["own/absent"]})
        assert (outcome.verdict, "own/absent could not be fetched" in outcome.reason) == ("infra", True)


@pytest.mark.scenario
def test_from_pretrained_loads_a_real_model_by_its_name(judge):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    outcome = judge(LOADS.format(name=name), {"models": [name], "dependencies": ["transformers"]})
    assert (outcome.verdict, bool(outcome.graphs)) == ("pass", True), outcome.log
    assert len(outcome.environment.models[name]) == 40
