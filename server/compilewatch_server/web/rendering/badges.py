"""A bug's state in a few words, as an SVG badge."""

from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.answer import Builds
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.web.queries.suites import Suite
from compilewatch_server.web.schemas.bugs import BugSummary, Standing
from compilewatch_server.web.schemas.history import VersionStatus

# Each keeps white text at a contrast of 4.5 or more.
_RED, _AMBER, _GREEN, _GREY = "#c62f26", "#9a6700", "#1a7f37", "#6a737d"
_SVG = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img"'
    ' aria-label="{label}: {text}"><title>{label}: {text}</title>'
    '<clipPath id="round"><rect width="{width}" height="20" rx="3"/></clipPath><g clip-path="url(#round)">'
    '<rect width="{width}" height="20" fill="{colour}"/>'
    '<rect width="{split}" height="20" fill="#3d444d"/></g>'
    '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
    '<text x="6" y="14" textLength="{label_width}" lengthAdjust="spacingAndGlyphs">{label}</text>'
    '<text x="{start}" y="14" textLength="{text_width}" lengthAdjust="spacingAndGlyphs">{text}</text>'
    "</g></svg>"
)


class BadgeText(NamedTuple):
    text: str
    colour: str


_PASSING = BadgeText("passing", _GREEN)


def of_bug(
    bug: BugSummary, channels: Mapping[str, Builds], channel: str | None = None, device: Device | None = None
) -> BadgeText:
    """Word a bug's state in every channel, or in one channel or on one device."""
    wanted = [device] if device else bug.devices
    standings: dict[Device, list[Standing]] = {} if channel else {each: [] for each in wanted}
    for name, each in channels.items():
        if each.device in wanted and name in bug.standing and name == (channel or name):
            standings.setdefault(each.device, []).append(bug.standing[name])
    return of_standings(standings)


def of_suite(suite: Suite) -> BadgeText:
    """Word how a suite's tests stand. It is not passing while some of them cannot be read or listed."""
    counts = suite.counts
    if counts.get("failing"):
        return BadgeText(f"{counts['failing']} failing", _RED)
    if counts.get("flaky"):
        return BadgeText(f"{counts['flaky']} flaky", _AMBER)
    is_passing = counts.get("passing") and not (counts.get("unknown") or suite.problems)
    return _PASSING if is_passing else BadgeText("unknown", _GREY)


def of_standings(by_device: Mapping[Device, list[Standing]]) -> BadgeText:
    """Word a bug's standings: `fixed` only where no channel says otherwise, with its devices if not all."""
    standings = [each for found in by_device.values() for each in found]
    failing = {device for device, found in by_device.items() if any(s.status == "failing" for s in found)}
    if failing:
        is_due = all(_is_fixed_in_nightly(by_device[device]) for device in failing)
        return BadgeText("failing; fixed in nightly" if is_due else "failing", _RED)
    if any(each.status == "flaky" for each in standings):
        return BadgeText("flaky", _AMBER)
    # An unknown status that rests on a build is a doubt, such as a failure that awaits its repeats.
    if any(each.status == "unknown" and each.as_of for each in standings):
        return BadgeText("unknown", _GREY)
    fixes = {
        device: versions
        for device, found in by_device.items()
        if (versions := [version_key(s.since) for s in found if s.status == "fixed" and s.since])
    }
    if not fixes and any(each.status == "passing" for each in standings):
        return _PASSING
    if not fixes:
        was_run = any(each.status == "never_reproduced" for each in standings)
        return BadgeText("not reproduced" if was_run else "unknown", _GREY)
    if any(each.fallback for each in standings):
        return BadgeText("passes by eager fallback", _AMBER)
    since = max(max(found, key=lambda v: (not v.is_devrelease, v)) for found in fixes.values())
    where = "" if fixes.keys() == by_device.keys() else f" on {', '.join(fixes)}"
    return BadgeText(f"fixed in {since}{where}", _GREEN)


def of_version(status: VersionStatus) -> BadgeText:
    if status.verdict == "pass":
        text, colour = ("passes by eager fallback", _AMBER) if status.fallback else ("passes", _GREEN)
    elif status.verdict == "fail":
        text, colour = ("fails", _RED) if status.is_reference else ("fails differently", _AMBER)
    elif status.verdict == "flaky":
        text, colour = "flaky", _AMBER
    else:
        return BadgeText("unknown", _GREY)
    if not status.confirmed:
        return BadgeText(f"{text} (unconfirmed)", _GREY)
    return BadgeText(f"{text} (inferred)" if status.basis == "inferred" else text, colour)


def svg(label: str, message: BadgeText) -> str:
    label_width, text_width = _width(label), _width(message.text)
    split = label_width + 12
    sizes = {"split": split, "start": split + 6, "width": split + text_width + 12}
    return _SVG.format(
        label=label, label_width=label_width, text_width=text_width, **sizes, **message._asdict()
    )


def _is_fixed_in_nightly(standings: list[Standing]) -> bool:
    """Tell whether only releases fail, and every nightly channel has a true fix that is newer."""
    measured = [(each, version_key(each.as_of)) for each in standings if each.as_of]
    last_failure = max(version for each, version in measured if each.status == "failing")
    nightlies = [(each, version) for each, version in measured if version.is_devrelease]
    return bool(nightlies) and all(
        each.status == "fixed" and not each.fallback and version > last_failure for each, version in nightlies
    )


def _width(text: str) -> int:
    """Estimate a text's width in Verdana. The picture stretches the text to it, whatever the font."""
    return round(
        sum(3.7 if letter in " .;,fijlrt()-" else 10.5 if letter in "mw" else 6.8 for letter in text)
    )
