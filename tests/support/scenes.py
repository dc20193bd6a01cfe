"""Histories in a line of text each, stored in one go."""

import random
from itertools import chain

from sqlalchemy import select

from compilewatch_common.outcomes import Environment
from compilewatch_server.db.models import BugRow
from compilewatch_server.store import ingest
from compilewatch_server.store.ingest import NewRun
from tests.support.factories import FINDINGS, counted, list_builds, write_bug


def versions(channel, count):
    """Releases are 2.1.0, 2.2.0 and so on. Nightlies are newer than all of them."""
    if "nightly" in channel:
        return [f"3.0.0.dev202601{day:02}" for day in range(1, count + 1)]
    return [f"2.{minor}.0" for minor in range(1, count + 1)]


def stage(service, channel, histories, **fields):
    """`{"bug": "FF - PPP"}` fails twice on the first build, skips the second, and passes on the third.

    A number gives compile work: `PPP630` makes 630,000 calls in Inductor, and 400,000 in Dynamo.
    """
    builds = versions(channel, max(len(text.split()) for text in histories.values()))
    list_builds(service, builds, channel)
    with service.database.write() as session:
        revisions = dict(session.execute(select(BugRow.id, BugRow.revision)).all())
        results = []
        for bug, text in histories.items():
            for build, word in zip(builds, text.split(), strict=False):
                letters = word.rstrip("-.0123456789")
                calls = word.removeprefix(letters).strip("-")
                timings = dict(fields.get("timings", {})) | (counted(float(calls)) if calls else {})
                place = {"bug": bug, "revision": revisions[bug], "channel": channel, "build": build}
                usual = place | {"environment": Environment(compiler="g++ 12")}
                results += [
                    NewRun(fresh=n == 1, **usual | FINDINGS[letter] | fields | {"timings": timings})
                    for n, letter in enumerate(letters)
                ]
        ingest.store_runs(session, results)
    service.assess()
    return results


CHANNELS = ("release-cpu", "nightly-cpu", "nightly-cuda")
_STRETCHES = ("FF", "FF", "FF", "PPP", "PPP", "PPP", "PPP", "EEE", "BBB", "OO", "S", "I", "-", "F", "P")
_FLAKY = ("FPPFP",) * 5


def stage_at_random(service, seed, bugs, builds):
    """Give each of so many bugs a seeded history in each channel for its devices. Returns their ids."""
    chance, devices = random.Random(seed), {}
    for number in range(bugs):
        devices[name := f"pt{1000 + number}"] = chance.choice([["cpu"], ["cpu"], ["cpu", "cuda"], ["cuda"]])
        issue = {
            "upstream": f"pytorch/pytorch#{name[2:]}",
            "upstream_state": chance.choice(["open", "closed"]),
        }
        write_bug(service, name, title=f"Generated bug {number}", devices=devices[name], **issue)

    def history(name):
        # Few are flaky, since three passes prove no fix of a bug that ever was.
        choices = _STRETCHES + _FLAKY * (int(name[2:]) % 4 == 0)
        stretches = ([chance.choice(choices)] * chance.randint(1, builds // 2) for _ in range(builds))
        return " ".join([*chain.from_iterable(stretches)][:builds])

    for channel in CHANNELS:
        stage(
            service,
            channel,
            {name: history(name) for name, own in devices.items() if channel.endswith(tuple(own))},
        )
    return list(devices)
