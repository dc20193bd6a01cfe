"""Writes outcomes as an export, which `compilewatch import` takes. It needs no database."""

import json
from datetime import UTC, datetime

from packaging.version import Version

from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.operations import history_format as records


def write_results(path, judged):
    """Write each task's outcome, under the standard CUDA channel for its version of torch."""
    now, environment = datetime.now(UTC), judged[0][1].environment
    version = Version(environment.torch)
    channel = "nightly-cuda" if version.is_prerelease else "release-cuda"
    found = [
        records.RevisionRecord(
            bug=task.bug.id, created_at=now, **{name: getattr(task.bug, name) for name in _OF_A_REVISION}
        )
        for task, _ in judged
    ]
    found.append(
        records.BuildRecord(channel=channel, device="cuda", version=version.public, published_at=None)
    )
    found.append(records.EnvironmentRecord(id="host", facts=environment))
    place = {"channel": channel, "build": version.public, "environment_id": "host", "finished_at": now}
    found += [
        records.RunRecord(
            **outcome.model_dump(exclude={"type"}),
            **place,
            id=task.id,
            bug=task.bug.id,
            revision=task.bug.revision,
            harness_version=HARNESS_VERSION,
        )
        for task, outcome in judged
    ]
    header = {"format": records.FORMAT, "version": records.VERSION, "note": f"From one {environment.gpu}."}
    lines = [each.model_dump_json() for each in (*found, records.EndRecord(records=len(found)))]
    path.write_text("\n".join([json.dumps(header), *lines]) + "\n", "utf-8")


_OF_A_REVISION = ("revision", "script", "files")
