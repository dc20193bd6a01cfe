"""Which versions have a bug: the first thing that its page says."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from pydantic import BaseModel, Field

from compilewatch_common.bugs import Metadata
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import AnyDevice, Device, Layer, Status
from compilewatch_server.analysis.devices import ByDevice, Disagreement
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.sentence import story, unknown_after
from compilewatch_server.analysis.specifier import Affected, affected, is_release, with_implied


class Builds(Protocol):
    """A channel's device, and the versions of its builds, oldest first."""

    @property
    def device(self) -> Device: ...

    @property
    def order(self) -> list[str]: ...


class ChannelAnswer(BaseModel):
    channel: str
    device: Device
    status: Status
    fallback: bool = Field(description="It passes only by falling back to eager.")
    layer: Layer | None
    sentence: str
    since: str | None = Field(description="The build from which the status holds.")
    as_of: str | None = Field(description="The newest build that it rests on.")
    latest: str = Field(description="The newest build that ran it, evidence or not.")


class Answer(BaseModel):
    bug: str
    sentence: str = Field(examples=["Fails from 2.9.0 to 2.11.0; fixed in 2.12.0."])
    channels: list[ChannelAnswer] = Field(description="Those that have run it, releases first.")
    unmeasured: list[AnyDevice] = Field(
        description="Devices that it was reported on and has not been run on."
    )
    only_on: Device | None = Field(
        description="The one device that has shown it, if the other has passed a version that failed there."
    )
    disagreement: Disagreement | None = Field(
        description="If the devices differ on the newest version of both."
    )
    devices_sentence: str = Field(description="Those two in words, or empty.")
    affected: dict[str, Affected] = Field(description="By device, where a release has shown the bug.")
    workaround: str | None


def count_releases(versions: Iterable[str]) -> int:
    return sum(map(is_release, versions))


def is_nightly(channel: Builds) -> bool:
    return bool(channel.order) and version_key(channel.order[-1]).is_devrelease


def draft_answer(
    bug_id: str,
    meta: Metadata,
    found: Mapping[str, History],
    builds: Mapping[str, Builds],
    compared: ByDevice | None = None,
) -> Answer:
    """Work out all of an answer that a further nightly leaves as it is. `finish_answer` adds the rest."""
    ran = sorted(found, key=lambda name: (builds[name].device, is_nightly(builds[name]), name))
    is_seen = any(point.is_reference for history in found.values() for point in history.points)
    devices = list(dict.fromkeys(builds[name].device for name in ran))
    compared = compared or ByDevice(meta, found, {name: builds[name].device for name in ran})
    specifiers = {}
    for device in devices:
        versions = (version for each in builds.values() if each.device == device for version in each.order)
        specifiers[str(device)] = affected([found[n] for n in ran if builds[n].device == device], versions)
    return Answer(
        bug=bug_id,
        sentence="",
        channels=[
            _channel(name, builds[name], found[name], is_seen or builds[name].device not in meta.devices)
            for name in ran
        ],
        only_on=compared.only_on,
        disagreement=compared.disagreement,
        devices_sentence=_of_devices(compared.only_on, compared.disagreement),
        unmeasured=[device for device in meta.devices if device not in devices],
        affected={device: each for device, each in specifiers.items() if each},
        workaround=meta.workaround,
    )


def finish_answer(draft: Answer, builds: Mapping[str, Builds]) -> Answer:
    """Add to a draft that newer builds are untested, and join its sentences."""
    channels = []
    for each in draft.channels:
        sentence = each.sentence + unknown_after(each.as_of, builds[each.channel].order)
        channels.append(each.model_copy(update={"sentence": sentence}))
    is_plain = len(channels) == 1 and not draft.unmeasured
    sentences = [c.sentence if is_plain else f"{c.channel}: {c.sentence}" for c in channels]
    sentences += filter(None, [draft.devices_sentence])
    if draft.unmeasured:
        sentences.append(f"Not run on {' or '.join(map(str.upper, draft.unmeasured))} yet.")
    return draft.model_copy(update={"channels": channels, "sentence": " ".join(sentences)})


def _of_devices(only_on: Device | None, split: Disagreement | None) -> str:
    now = split and f"{split.build} fails on {split.fails_on.upper()} and passes on {split.passes_on.upper()}"
    if only_on:
        return (
            f"It shows on {only_on.upper()} only: {now}." if now else f"It showed on {only_on.upper()} only."
        )
    return f"The devices disagree: {now}." if now else ""


def _channel(name: str, builds: Builds, history: History, is_from_elsewhere: bool) -> ChannelAnswer:
    known = with_implied(builds.order) if any(map(is_release, builds.order)) else builds.order
    return ChannelAnswer(
        **history.standing._asdict(),
        channel=name,
        device=builds.device,
        sentence=story(history, known, is_from_elsewhere),
        latest=history.points[-1].build,
    )
