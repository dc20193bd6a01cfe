"""Models are fetched by the real huggingface_hub, from a Hub on a loopback port."""

import pytest
from huggingface_hub import hf_hub_download

from compilewatch_common.settings import load_settings
from compilewatch_worker.builds import models as fetching
from compilewatch_worker.builds.models import Models, ModelTooLarge, offline_cache
from compilewatch_worker.builds.store import Store
from compilewatch_worker.system.machine import InfraError
from tests.support.hub import Hub

MB = 10**6
FILES = {"config.json": b"{}", "encoder/model.safetensors": b"weights"}


@pytest.fixture
def hub(monkeypatch):
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


@pytest.fixture
def models(tmp_path, hub):
    """Room for two models of a megabyte."""
    settings = load_settings(data=tmp_path / "data", disk_budget=int(2.5 * MB), model_size_limit=2 * MB)
    return Models(settings, Store(settings))


def fetched(models, entry, commit=None):
    with models.use(entry, commit) as model:
        files = (path for path in model.files.rglob("*") if path.is_file())
        return model.commit, {str(path.relative_to(model.files)): path.read_bytes() for path in files}


def test_no_pickle_or_code_is_fetched_and_no_token_is_sent(hub, models, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_not_a_real_token")
    others = ("pytorch_model.bin", "last.ckpt", "weights.pt", "vocab.pkl", "modeling.py", "onnx/config.json")
    commit = hub.push("own/tiny", FILES | dict.fromkeys(others, b"x"))
    assert fetched(models, "own/tiny") == (commit, FILES)
    assert {token for _, _, token in hub.requests} == {None}


def test_a_commit_is_resolved_once_and_the_servers_comes_first(hub, models):
    first = hub.push("own/tiny", FILES)
    assert fetched(models, "own/tiny") == (first, FILES)
    second = hub.push("own/tiny", {"config.json": b"[]"})
    hub.requests.clear()
    assert (fetched(models, "own/tiny"), hub.requests) == ((first, FILES), [])
    assert fetched(models, "own/tiny", second) == (second, {"config.json": b"[]"})
    with pytest.raises(InfraError, match="damaged"):
        fetched(models, "own/tiny", "../../elsewhere")


def test_the_cache_gives_the_bugs_revision_by_any_name(hub, models, tmp_path):
    commit = hub.push("own/tiny", FILES, branch="v2")
    with models.use("own/tiny@v2", None) as model:
        cache = offline_cache(tmp_path / "cache", [model])["HF_HUB_CACHE"]
        for revision in (None, "v2", commit):
            path = hf_hub_download(
                "own/tiny", "config.json", revision=revision, cache_dir=cache, local_files_only=True
            )
            assert model.files.joinpath("config.json").samefile(path)


@pytest.mark.parametrize("lists_sizes", [True, False])
def test_a_model_over_the_limit_is_refused_before_any_download(hub, models, lists_sizes):
    hub.lists_sizes = lists_sizes
    hub.push("own/large", {f"part{n}.safetensors": bytes(MB) for n in range(3)})
    with pytest.raises(ModelTooLarge, match=r"takes 3.0 MB, and `model_size_limit` is 2.0 MB"):
        fetched(models, "own/large")
    assert [path for method, path, _ in hub.requests if method == "GET" and "/resolve/" in path] == []


def test_models_share_the_disk_budget_and_one_in_use_stays(hub, models, tmp_path):
    commits = {name: hub.push(name, {"model.safetensors": bytes(MB)}) for name in "abc"}
    with models.use("a", commits["a"]):
        for name in "bc":
            fetched(models, name, commits[name])
    assert sorted(path.name[0] for path in tmp_path.glob("data/models/*/")) == ["a", "c"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"api": 403}, "403"),
        ({"api": 500}, "500"),
        ({"file": 404}, "404"),
        ({"api": "hang"}, "more than 1 s"),
    ],
)
def test_a_failed_download_is_infra_and_leaves_nothing(hub, models, tmp_path, monkeypatch, fault, cause):
    commit = hub.push("own/tiny", FILES)
    with monkeypatch.context() as patch, pytest.raises(InfraError, match=f"could not be fetched: .*{cause}"):
        if "hang" in fault.values():
            patch.setattr(fetching, "LISTING_SECONDS", 1)
        hub.fault = fault
        fetched(models, "own/tiny", commit)
    assert list(tmp_path.glob("data/models/*/")) == []
    hub.fault = {}
    assert fetched(models, "own/tiny", commit) == (commit, FILES)


@pytest.mark.parametrize("fault", ["hang", "cut"])
def test_a_file_that_does_not_arrive_whole_is_never_used(hub, models, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(fetching, "DOWNLOAD_SECONDS", 3)
    hub.fault = {"file": fault}
    with pytest.raises(InfraError, match="could not be fetched"):
        fetched(models, "own/tiny", hub.push("own/tiny", FILES))
    assert list(tmp_path.glob("data/models/*/")) == []


def test_a_model_that_does_not_exist_is_named(models):
    with pytest.raises(InfraError, match="own/absent could not be fetched: RepositoryNotFoundError"):
        fetched(models, "own/absent")
