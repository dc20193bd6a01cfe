from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compilewatch_common.outcomes import Environment
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.targets import Wheel
from compilewatch_server.db.models import now
from compilewatch_server.work.builds import ends_then_middles, wanted_builds
from compilewatch_server.work.discovery import Listed
from compilewatch_server.work.dispatcher import make_job
from compilewatch_server.work.polling import store_listing
from tests.support.factories import BUG, build_spec, list_builds, store, write_bug
from tests.support.loops import planned

VERSIONS = [f"2.{minor}.0" for minor in range(5)]


def order(batches):
    return [batch.build.version for batch in batches]


def test_the_newest_goes_first_then_the_ends_then_the_middles(service):
    write_bug(service)
    assert order(planned(service, list_builds(service, VERSIONS))) == [
        "2.4.0",
        "2.0.0",
        "2.2.0",
        "2.3.0",
        "2.1.0",
    ]


@given(st.integers(0, 80))
def test_every_build_has_one_place_in_the_order(count):
    assert sorted(ends_then_middles(list(range(count)))) == list(range(count))


def test_each_channels_newest_build_precedes_any_backfill(service):
    write_bug(service)
    channels = list_builds(service, VERSIONS), list_builds(service, ["2.5.0.dev1", "2.5.0.dev2"], "nightly")
    assert order(planned(service, *channels))[:2] == ["2.4.0", "2.5.0.dev2"]


def test_slow_bugs_and_models_go_last_on_a_build(service):
    write_bug(service, "a-model", models=["distilbert/distilgpt2"])
    write_bug(service, "b-package", dependencies=["transformers"])
    write_bug(service, "c-slowdown", max_slowdown=2)
    write_bug(service, "d-hang", reported_kind="timeout", reported_error=None)
    write_bug(service, "e-library", "import torch\ntorch._inductor.aoti_compile_and_package(program)\n")
    write_bug(service, "quick")
    (batch,) = planned(service, list_builds(service, ["2.0.0"]))
    assert [run.bug_id[0] for run in batch.orders] == list("qabcde")


def test_which_builds_are_wanted():
    listed = ["2.5.0", "2.5.1", "2.10.0", *(f"2.11.0.dev{day}" for day in range(1, 20))]
    channel = ChannelSettings(name="c", index="i")
    assert wanted_builds(channel, listed) == ["2.5.1", "2.10.0", *listed[-14:]]
    assert wanted_builds(channel.model_copy(update={"backfill": 2}), listed[:3]) == ["2.5.1", "2.10.0"]
    assert wanted_builds(channel, listed, ["2.10", "2.5.0", "9.9"]) == ["2.5.0", "2.10.0"]


def test_a_bug_runs_on_every_device_unless_it_is_tied_to_one(service):
    for name, devices in {"cpu": ["cpu"], "gpu": ["cuda"]}.items():
        write_bug(service, name, devices=devices)
        write_bug(service, f"{name}-tied", devices=devices, tied_to=devices[0])
    channels = list_builds(service, ["2.0.0"]), list_builds(service, ["2.0.0"], "gpu", device="cuda")
    found = {
        batch.build.device: [run.bug_id for run in batch.orders] for batch in planned(service, *channels)
    }
    assert found == {"cpu": ["cpu", "cpu-tied", "gpu"], "cuda": ["cpu", "gpu", "gpu-tied"]}


def test_a_sweep_confirms_only_the_builds_around_the_change(service, client):
    write_bug(service)
    channel, runs = list_builds(service, VERSIONS), []
    while batches := planned(service, channel):
        version = batches[0].build.version
        for task in batches[0].orders:
            runs.append(version)
            store(service, version, "F" if version < "2.2" else "P", fresh=task.fresh)
    assert [runs.count(version) for version in VERSIONS] == [1, 4, 6, 1, 6]
    assert client.get("/api/v1/bugs/bug").json()["standing"]["release"]["since"] == "2.2.0"


def test_the_layer_is_sought_only_for_new_failures(service):
    write_bug(service)
    channel = list_builds(service, VERSIONS[:2])
    store(service, "2.1.0", "F")
    batch = planned(service, channel)[0]
    assert make_job(service.database, batch).tasks[0].known_failures == [("error", BUG)]


def test_infra_is_retried_three_times_then_daily_and_after_a_restart(service):
    write_bug(service)
    channel = list_builds(service, ["2.0.0"])
    for _ in range(3):
        store(service, "2.0.0", "I")
        assert order(planned(service, channel, later=60)) == ["2.0.0"]
    store(service, "2.0.0", "I")
    assert planned(service, channel, later=23 * 3600) == []
    assert order(planned(service, channel, later=25 * 3600)) == ["2.0.0"]
    assert order(planned(service, channel, started_at=now())) == ["2.0.0"]


def test_what_makes_a_stored_result_stale(service):
    write_bug(service)
    channel = list_builds(service, ["2.0.0"])
    store(service, "2.0.0", "P", harness_version=0)
    assert order(planned(service, channel)) == ["2.0.0"]
    store(service, "2.0.0", "P")
    write_bug(service, title="A new title")
    assert planned(service, channel) == []
    path = write_bug(service, code="import torch  # edited\n")
    assert order(planned(service, channel)) == ["2.0.0"]
    path.unlink()
    service.catalog.refresh()
    assert planned(service, channel) == []


def test_a_build_that_left_the_index_is_remembered_but_not_planned(service, client):
    write_bug(service)
    list_builds(service, VERSIONS[:2])
    assert order(planned(service, list_builds(service, VERSIONS[1:2]))) == ["2.1.0"]
    builds = client.get("/api/v1/builds").json()["items"]
    assert [(build["version"], build["listed"]) for build in builds] == [("2.0.0", False), ("2.1.0", True)]


@pytest.mark.parametrize(
    ("trouble", "hours_ago", "pause"),
    [
        ("package", [0], 1),
        ("package", [47, 0], 1),
        ("package", [49, 0], 24),
        ("blind", [0], 1),
        ("blind", [1, 0], 24),
    ],
)
def test_a_named_trouble_has_no_quick_retries(service, trouble, hours_ago, pause):
    write_bug(service)
    channel = list_builds(service, ["2.0.0"])
    for hours in hours_ago:
        store(service, "2.0.0", "I", trouble=trouble, finished_at=now() - timedelta(hours=hours))
    assert planned(service, channel, later=(pause - 0.5) * 3600) == []
    assert order(planned(service, channel, later=pause * 3600)) == ["2.0.0"]
    assert order(planned(service, channel, started_at=now())) == ["2.0.0"]


def test_infra_is_tried_again_as_soon_as_the_build_has_a_further_wheel(service):
    write_bug(service)
    channel = list_builds(service, ["2.0.0"])
    for _ in range(4):
        store(service, "2.0.0", "I")
    assert planned(service, list_builds(service, ["2.0.0"])) == []
    wheels = [*build_spec("2.0.0").wheels, Wheel(filename="torch-2.0.0-cp311-none-any.whl", url="")]
    with service.database.write() as session:
        store_listing(session, channel, [Listed(build_spec("2.0.0", wheels=wheels), None)])
    assert order(planned(service, channel)) == ["2.0.0"]


def test_a_job_carries_the_bugs_files_and_the_first_commit_seen_of_each_model(service):
    helper = service.settings.own_catalog / "bug" / "helper.py"
    helper.parent.mkdir()
    helper.write_text("old")
    write_bug(service, models=["gpt2", "t5-small"], files=["helper.py"])
    channel = list_builds(service, VERSIONS[:2])
    for commit in "ab":
        store(service, "2.1.0", "P", environment=Environment(models={"gpt2": commit * 40, "other": "c" * 40}))
    helper.write_text("newer")
    service.catalog.refresh()
    batches = planned(service, channel)
    [task] = make_job(service.database, batches[0]).tasks
    assert (len(batches), task.model_commits, task.bug.files) == (
        2,
        {"gpt2": "a" * 40},
        {"helper.py": "bmV3ZXI="},
    )


@pytest.mark.parametrize(("every", "release", "nightlies"), [(None, True, 6), (1, False, 0), (3, False, 4)])
def test_first_runs_reuse_kernels_unless_whole_compile_times_are_wanted(service, every, release, nightlies):
    service.settings.kernels.timed_every = every
    write_bug(service)
    channel = list_builds(service, ["2.0.0", *(f"2.1.0.dev{day}" for day in range(6))])
    jobs = (make_job(service.database, batch) for batch in planned(service, channel))
    reuses = {job.target.build.version: job.tasks[0].reuses_kernels for job in jobs}
    assert (reuses.pop("2.0.0"), sum(reuses.values())) == (release, nightlies)
