"""`add --verify`: does a new bug fail as reported, where it was reported, and on the newest build?"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from compilewatch.check import in_order
from compilewatch.judging import available_builds
from compilewatch.progress import displayed
from compilewatch_common.bugs import Bug
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Judge
from compilewatch_common.versions import parse_version
from compilewatch_common.vocabulary import Device, Verdict
from compilewatch_worker.running.worker import Setup, Worker
from compilewatch_worker.system.machine import has_gpu


@dataclass(frozen=True)
class Verification:
    """What one run of a new bug showed."""

    device: Device
    build: str | None
    verdict: Verdict
    reason: str
    signature: str | None = None
    reproduced: bool = False

    def __str__(self) -> str:
        words = {"pass": "not reproduced", "fail": "fails, but not as reported"}.get(
            self.verdict, "cannot tell"
        )
        place = f"torch {self.build} on {self.device}" if self.build else self.device
        return f"{place}: {'reproduced' if self.reproduced else words} ({self.reason})"


def verify(bug: Bug, settings: Settings) -> Iterator[Verification]:
    meta = bug.meta
    with contextlib.closing(Worker(settings)) as worker:
        # The CPU stands in for an accelerator that this machine lacks.
        wanted = {*meta.devices, *([] if "cuda" in meta.devices and has_gpu() else ["cpu"])}
        for device in (each for each in meta.runs_on if each in wanted):
            if device == "cuda" and not has_gpu():
                yield Verification(device, None, "skip", "this machine has no GPU")
                continue
            builds = [build for channel in available_builds(settings, device) for build in channel]
            if not builds:
                yield Verification(device, None, "infra", "no channel offers a build")
            for build in builds_to_try(builds, meta.reported_version):
                # Nobody has read this code yet.
                task = Judge(bug=bug, needs_sandbox=True)
                with displayed() as display:
                    (outcome,) = in_order(worker, Setup(build, device), [task], display.show)
                outcome = outcome.as_written()
                found = (outcome.verdict, outcome.reason, outcome.signature, outcome.shows(bug))
                yield Verification(device, build.version, *found)


def builds_to_try(builds: list[BuildSpec], reported_version: str | None) -> list[BuildSpec]:
    """Pick the release nearest the reported version, if there is one, and the newest build."""
    ordered = sorted(builds, key=lambda build: Version(build.version))
    releases = [build for build in ordered if not Version(build.version).is_prerelease]
    try:
        reported = parse_version(reported_version or "")
    except CompilewatchError:
        return ordered[-1:]

    def distance(build: BuildSpec) -> tuple[int, ...]:
        found = Version(build.version)
        pairs = ((found.major, reported.major), (found.minor, reported.minor), (found.micro, reported.micro))
        # Between two equally near minors, the older has had no chance to get the fix.
        major, minor, micro = (abs(ours - theirs) for ours, theirs in pairs)
        return major, minor, found > reported and minor > 0, micro

    nearest = sorted(releases, key=distance)[:1]
    return nearest + [build for build in ordered[-1:] if build not in nearest]
