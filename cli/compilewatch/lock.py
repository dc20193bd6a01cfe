"""`compilewatch lock`: write the file from which the pytest plug-in knows which builds have which bug."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import typer
from packaging.version import Version
from pydantic import BaseModel, ValidationError

from compilewatch.arguments.catalog import LockArguments
from compilewatch.lock_sources import Found, from_bundled, from_server
from compilewatch.markers import find_markers
from compilewatch.terminal import inert
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.files import read_text
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import AnyDevice, Device
from compilewatch_server.analysis.lock_entries import Results, is_clear_from, results_by_device

_MAX_BYTES = 50_000_000


class Entry(BaseModel):
    title: str
    bugs: list[str]
    workaround: str | None = None
    reported_on: list[AnyDevice]
    devices: dict[Device, Results]
    kept: bool = False
    """It was given with `--bug`, and so stays although no marker names it."""


class Lock(BaseModel):
    format: Literal["compilewatch-lock"]
    version: Literal[1]
    server: str | None = None
    bugs: dict[str, Entry] = {}


def lock(given: LockArguments) -> None:
    file, paths, oldest = given.file, given.paths, given.oldest
    old, places = _read(file), find_markers(paths or [Path()])
    # Where only some files were searched, the others may have markers too.
    kept = {*(given.bug or ()), *(text for text, entry in old.bugs.items() if entry.kept)}
    references = sorted({*places, *kept, *(old.bugs if paths else ())})
    if not (references or old.bugs):
        raise CompilewatchError('no marker like @pytest.mark.torch_bug("pytorch/pytorch#189518") was found')
    server = None if given.bundled else given.server or old.server
    found = from_server(server, references) if server else from_bundled(given.settings, references)
    if unknown := [
        text + "".join(f" ({at})" for at in places.get(text, [])[:1]) for text in found if not found[text]
    ]:
        source = "the server" if server else "the catalog"
        raise CompilewatchError(f"{source} has no bug {', '.join(unknown)}; {file} is left as it was")
    entries = {text: _entry(bugs, text in kept) for text, bugs in found.items()}
    _write(file, old.model_copy(update={"server": server, "bugs": entries}))
    lines = [
        f"{text}: {news}" for text in sorted({*old.bugs, *entries}) if (news := _news(old, entries, text))
    ]
    lines.append(f"{file} holds {len(entries)} bug{'s' * (len(entries) != 1)}.")
    typer.echo(inert("\n".join([*lines, *(_advice(entries, places, oldest) if oldest else ())])))


def _read(file: Path) -> Lock:
    if not file.exists():
        return Lock(format="compilewatch-lock", version=1)
    try:
        return Lock.model_validate_json(read_text(file, _MAX_BYTES))
    except ValidationError as error:
        raise BadFile(file, None, "this is no lock file, or is damaged; delete it to start again") from error


def _write(file: Path, content: Lock) -> None:
    with TemporaryDirectory(dir=file.parent) as staging:
        staged = Path(staging, file.name)
        staged.write_text(content.model_dump_json(indent=2, exclude_defaults=True) + "\n", "utf-8")
        staged.replace(file)


def _entry(bugs: list[Found], is_kept: bool) -> Entry:
    return Entry(
        title=bugs[0].title,
        bugs=[each.bug for each in bugs],
        workaround=next((each.workaround for each in bugs if each.workaround), None),
        reported_on=sorted({device for each in bugs for device in each.devices}),
        devices=results_by_device([tracked for each in bugs for tracked in each.counted]),
        kept=is_kept,
    )


def _news(old: Lock, entries: dict[str, Entry], text: str) -> str:
    if text not in entries:
        return "removed, since no marker names it"
    news = "added" if text not in old.bugs else "updated" * (old.bugs[text] != entries[text])
    is_seen = any(results.failing for results in entries[text].devices.values())
    return news + "; no build is known to have it, so its marker is lenient on all" * bool(
        news and not is_seen
    )


def _advice(entries: dict[str, Entry], places: dict[str, list[str]], oldest: Version) -> Iterator[str]:
    """Say of each bug whether its marker and its workaround are still needed."""
    for text, entry in entries.items():
        is_measured = not entry.devices.keys().isdisjoint(entry.reported_on)
        if is_measured and all(is_clear_from(results, oldest) for results in entry.devices.values()):
            unrun = " or ".join(each.upper() for each in entry.reported_on if each not in entry.devices)
            yield f"Can go: {text}, {entry.title}" + f" (it has not been run on {unrun})" * bool(unrun)
            if entry.workaround:
                yield f"  workaround: {entry.workaround}"
            yield from (f"  marker: {place}" for place in places.get(text, []))
        else:
            builds = (build for each in entry.devices.values() for build in (*each.failing, *each.doubtful))
            last = max(builds, key=version_key, default=None)
            if last and version_key(last) >= oldest:
                yield f"Must stay: {text}, which {last} does not pass"
            else:
                yield f"Must stay: {text}, since {oldest} is not known to pass"
