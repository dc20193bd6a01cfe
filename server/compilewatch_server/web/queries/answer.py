"""Which versions have a bug: the first thing that its page says."""

from collections.abc import Mapping

from pydantic import BaseModel, Field

from compilewatch_common.bugs import Metadata
from compilewatch_common.vocabulary import Device, Layer, Status
from compilewatch_server.analysis.assessment import History
from compilewatch_server.store.freshness import Series
from compilewatch_server.web.queries.sentence import tell
from compilewatch_server.web.queries.specifier import Affected, affected, is_release, with_implied


class ChannelAnswer(BaseModel):
    channel: str
    device: Device
    status: Status
    fallback: bool = Field(description="It passes only by falling back to eager.")
    layer: Layer | None
    sentence: str


class Answer(BaseModel):
    bug: str
    sentence: str = Field(examples=["Fails from 2.9.0 to 2.11.0; fixed in 2.12.0."])
    channels: list[ChannelAnswer] = Field(description="Those that have run it, releases first.")
    unmeasured: list[Device] = Field(description="Devices that it was reported on and has not been run on.")
    affected: dict[str, Affected] = Field(description="By device, where a release has shown the bug.")
    workaround: str | None


def answer(
    bug_id: str, meta: Metadata, found: Mapping[str, History], everything: Mapping[str, Series]
) -> Answer:
    ran = sorted((everything[name] for name in found), key=lambda s: (s.row.device, s.is_nightly, s.row.name))
    is_seen = any(point.is_reference for history in found.values() for point in history.points)
    channels = [_channel(series, found[series.row.name], is_seen) for series in ran]
    devices = list(dict.fromkeys(channel.device for channel in channels))
    unmeasured = [device for device in meta.devices if device not in devices]
    sentences = [f"{c.channel}: {c.sentence}" if len(channels) > 1 else c.sentence for c in channels]
    if unmeasured:
        sentences.append(f"Not run on {' or '.join(map(str.upper, unmeasured))} yet.")
    specifiers = {
        str(device): affected(
            [found[series.row.name] for series in ran if series.row.device == device],
            (b.version for s in everything.values() if s.row.device == device for b in s.builds),
        )
        for device in devices
    }
    return Answer(
        bug=bug_id,
        sentence=" ".join(sentences),
        channels=channels,
        unmeasured=unmeasured,
        affected={device: each for device, each in specifiers.items() if each},
        workaround=meta.workaround,
    )


def _channel(series: Series, history: History, is_seen: bool) -> ChannelAnswer:
    known = [build.version for build in series.builds]
    return ChannelAnswer(
        channel=series.row.name,
        device=series.row.device,
        status=history.standing.status,
        fallback=history.standing.fallback,
        layer=history.standing.layer,
        sentence=tell(history, with_implied(known) if any(map(is_release, known)) else known, is_seen),
    )
