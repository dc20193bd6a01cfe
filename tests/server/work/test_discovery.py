import platform
from datetime import UTC, datetime

import pytest

from compilewatch_common import settings as settings_module
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.versions import pick_version
from compilewatch_server.work.discovery import Unreachable, discover
from tests.support.index import Index
from tests.support.wheels import stand_in

LINUX = f"cp311-cp311-manylinux_2_28_{platform.machine()}.whl"


def versions(index, device="cpu"):
    return [
        listed.spec.version
        for listed in discover(ChannelSettings(name="c", index=index, device=device), None)
    ]


@pytest.mark.parametrize("as_json", [False, True])
def test_builds_are_listed_in_version_order_without_what_cannot_be_used(as_json):
    with Index(as_json) as index:
        for version in ("2.10.0+cpu", "2.9.1+cpu", "2.15.0.dev20260813+cpu", "1.13.1+cpu", "2.8.0+rocm6.2"):
            index.add(f"torch-{version}-{LINUX}", sha256="ab" * 32)
        index.add(f"torch-2.7.0+cpu-{LINUX}", yanked=True)
        for name in ("torch-2.6.0-cp311-cp311-win_amd64.whl", "torch-2.6.0.tar.gz", "torch-junk.whl"):
            index.add(name)
        found = discover(ChannelSettings(name="c", index=index.url), None)
    assert [listed.spec.version for listed in found] == ["2.9.1", "2.10.0", "2.15.0.dev20260813"]
    assert found[-1].published_at == datetime(2026, 8, 13, tzinfo=UTC)
    wheel = found[0].spec.wheels[0]
    assert (wheel.url, wheel.sha256) == (f"{index.url}/files/torch-2.9.1%2Bcpu-{LINUX}", "ab" * 32)


def test_a_folder_of_wheels_serves_each_device_its_own(tmp_path):
    for version in ("2.5.0+cpu", "2.5.0+cu124", "2.6.0+cpu"):
        stand_in(tmp_path, version=version)
    assert (versions(str(tmp_path)), versions(tmp_path.as_uri(), "cuda")) == (["2.5.0", "2.6.0"], ["2.5.0"])
    assert "+cpu" in discover(ChannelSettings(name="c", index=str(tmp_path)), None)[0].spec.wheels[0].filename


def test_an_unreachable_index_is_named_without_its_password(tmp_path):
    with Index() as index:
        index.status = 503
        with pytest.raises(Unreachable, match="status 503") as caught:
            versions(index.url.replace("://", "://user:hunter2@"))
    assert "hunter2" not in str(caught.value)
    with pytest.raises(Unreachable, match="did not answer"):
        versions(index.url)
    with pytest.raises(Unreachable, match="nor a folder"):
        versions(str(tmp_path / "absent"))


def test_releases_come_from_the_default_index_only_when_pytorchs_does_not_answer(monkeypatch):
    with Index() as pytorch, Index() as default:
        monkeypatch.setitem(settings_module.STANDARD_INDEXES, "release-cpu", pytorch.url)
        pytorch.add(f"torch-2.5.0+cpu-{LINUX}")
        default.add(f"torch-2.5.0-{LINUX}")
        channel = ChannelSettings(name="release-cpu")
        assert discover(channel, default.url)[0].spec.index == pytorch.url
        pytorch.status = 403
        assert discover(channel, default.url)[0].spec.index == default.url


def test_versions_are_accepted_as_people_type_them():
    offered = ["2.5.0", "2.5.1", "2.6.0.dev20240901"]
    typed = ["2.5", "v2.5.0", "2.5.1+cu121", "2.6", " 2.6.0.dev20240901+cpu"]
    assert [pick_version(text, offered) for text in typed] == ["2.5.1", "2.5.0", "2.5.1", None, offered[2]]
    with pytest.raises(CompilewatchError, match="not a version"):
        pick_version("newish", offered)


def test_a_version_is_a_build_once_it_has_a_wheel_for_our_architecture(tmp_path):
    (tmp_path / "torch-2.9.0.dev1+cpu-cp311-cp311-linux_mips64.whl").touch()
    channel = ChannelSettings(name="c", index=str(tmp_path))
    assert (versions(str(tmp_path)), len(discover(channel, None, ["mips64", "ppc64le"]))) == ([], 1)
    (tmp_path / f"torch-2.9.0.dev1+cpu-{LINUX}").touch()
    [listed] = discover(channel, None)
    assert [wheel.filename.endswith(LINUX) for wheel in listed.spec.wheels] == [True, False]
