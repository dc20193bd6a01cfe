"""Words a bug's state for its badge."""

from collections.abc import Mapping

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import DEVICES, AnyDevice, Device
from compilewatch_server.analysis.answer import Builds
from compilewatch_server.dashboard.queries.bugs import BugSummary, Standing
from compilewatch_server.dashboard.queries.history import VersionStatus
from compilewatch_server.web.badges import AMBER, GREEN, GREY, RED, BadgeText


def of_bug(
    bug: BugSummary, channels: Mapping[str, Builds], channel: str | None = None, device: Device | None = None
) -> BadgeText:
    """Word a bug's state in every channel, or in one channel or on one device."""
    wanted: list[AnyDevice] = [device] if device else [*DEVICES] if channel else bug.counted_on
    standings: dict[AnyDevice, list[Standing]] = {} if channel else {each: [] for each in wanted}
    for name, each in channels.items():
        if each.device in wanted and name in bug.standing and name == (channel or name):
            standings.setdefault(each.device, []).append(bug.standing[name])
    return of_standings(standings)


def of_standings(by_device: Mapping[AnyDevice, list[Standing]]) -> BadgeText:
    """Word a bug's standings: `fixed` only where no channel says otherwise, with its devices if not all."""
    standings = [each for found in by_device.values() for each in found]
    failing = {device for device, found in by_device.items() if any(s.status == "failing" for s in found)}
    if failing:
        is_due = all(_is_fixed_in_nightly(by_device[device]) for device in failing)
        return BadgeText("failing; fixed in nightly" if is_due else "failing", RED)
    if any(each.status == "flaky" for each in standings):
        return BadgeText("flaky", AMBER)
    # An unknown status that rests on a build is a doubt, such as a failure that awaits its repeats.
    if any(each.status == "unknown" and each.as_of for each in standings):
        return BadgeText("unknown", GREY)
    fixes = {
        device: versions
        for device, found in by_device.items()
        if (versions := [version_key(s.since) for s in found if s.status == "fixed" and s.since])
    }
    if not fixes and any(each.status == "passing" for each in standings):
        return BadgeText("passing", GREEN)
    if not fixes:
        was_run = any(each.status == "never_reproduced" for each in standings)
        return BadgeText("not reproduced" if was_run else "unknown", GREY)
    if any(each.fallback for each in standings):
        return BadgeText("passes by eager fallback", AMBER)
    since = max(max(found, key=lambda v: (not v.is_devrelease, v)) for found in fixes.values())
    where = "" if fixes.keys() == by_device.keys() else f" on {', '.join(fixes)}"
    return BadgeText(f"fixed in {since}{where}", GREEN)


def of_version(status: VersionStatus) -> BadgeText:
    if status.verdict == "pass":
        text, colour = ("passes by eager fallback", AMBER) if status.fallback else ("passes", GREEN)
    elif status.verdict == "fail":
        text, colour = ("fails", RED) if status.is_reference else ("fails differently", AMBER)
    elif status.verdict == "flaky":
        text, colour = "flaky", AMBER
    else:
        return BadgeText("unknown", GREY)
    if not status.confirmed:
        return BadgeText(f"{text} (unconfirmed)", GREY)
    return BadgeText(f"{text} (inferred)" if status.basis == "inferred" else text, colour)


def _is_fixed_in_nightly(standings: list[Standing]) -> bool:
    """Tell whether only releases fail, and every nightly channel has a true fix that is newer."""
    measured = [(each, version_key(each.as_of)) for each in standings if each.as_of]
    last_failure = max(version for each, version in measured if each.status == "failing")
    nightlies = [(each, version) for each, version in measured if version.is_devrelease]
    return bool(nightlies) and all(
        each.status == "fixed" and not each.fallback and version > last_failure for each, version in nightlies
    )
