"""A bug: one Python file, with optional metadata in its PEP 723 block."""

import ast
import base64
import hashlib
import json
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import dropwhile
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from packaging.requirements import Requirement
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from compilewatch_common.errors import BadFile
from compilewatch_common.files import invalid_key, parse_toml, read_bytes, read_text
from compilewatch_common.syntax import parse_python
from compilewatch_common.vocabulary import DEVICES, AnyDevice, Device, Kind

MAX_SCRIPT_BYTES = 1_000_000
MAX_FILES_BYTES = 2_000_000
"""Of a bug's helper modules and data files together."""
ID_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}"
SUITE_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"
SCRIPT_NAME = "repro.py"
"""What a bug's script is called in the run's working folder."""
SYMPTOM_KINDS: dict[str, Kind] = {
    "max_graphs": "recompile",
    "max_graph_breaks": "graph_break",
    "reported_warning": "warning",
    "expects_refusal": "missing_error",
    "max_compile_ratio": "slow_compile",
    "max_slowdown": "slow_call",
}
"""The keys for bugs that are no wrong value and no exception, with the kind of failure that each gives."""
BROAD_KINDS: dict[Kind | None, Kind] = {
    **dict.fromkeys(("recompile", "graph_break", "warning"), "error"),
    **dict.fromkeys(("slow_compile", "slow_call"), "timeout"),
}
"""The kinds that only a key can give, each with the broader word that a bug file may use for it."""
_JUDGING_KEYS = frozenset(
    "dependencies env timeout compare_strides rtol atol models files test suite".split()
).union(SYMPTOM_KINDS)


def _file_path(path: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}(/\w[\w.+-]{0,99}){0,9}", path, re.ASCII) or path == SCRIPT_NAME:
        raise ValueError(
            f"give a path inside the bug's folder, like data/input.json, other than {SCRIPT_NAME}"
        )
    return path


def _node_id(text: str) -> str:
    path, _, name = text.partition("::")
    if not (name and path.endswith(".py")) or any(part in ("", ".", "..") for part in path.split("/")):
        raise ValueError("give pytest's node id, like tests/test_layers.py::test_attention")
    return text


def _model_name(name: str) -> str:
    pattern = r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}(@\w[\w./-]{0,95})?"
    if not re.fullmatch(pattern, name, re.ASCII) or ".." in name:
        raise ValueError("name a Hugging Face repository, like owner/model or owner/model@revision")
    return name


def _named_package(requirement: str) -> str:
    if Requirement(requirement).url:
        raise ValueError("name a package on the index, not a URL")
    return requirement


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Metadata(BaseModel):
    """The `[tool.compilewatch]` table, and the block's own `dependencies`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    title: str | None = None
    upstream: Annotated[str, StringConstraints(pattern=r"^[\w.-]+/[\w.-]+#\d+$")] | None = None
    upstream_state: Literal["open", "closed"] | None = None
    parent: Annotated[str, StringConstraints(pattern=f"^{ID_PATTERN}$")] | None = None
    labels: list[str] = []
    devices: list[AnyDevice] = Field(default=["cpu"], min_length=1)
    """Where the bug was reported."""
    tied_to: Device | None = None
    """The only device on which it is run."""
    reported_version: str | None = None
    reported_kind: Kind | None = None
    reported_error: str | None = None
    workaround: str | None = None
    notes: list[str] = []
    """What the importer repaired or guessed, for someone to check."""
    unverified: bool = False
    dependencies: list[Annotated[str, AfterValidator(_named_package)]] = []
    env: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")], str] = {}
    timeout: float | None = Field(default=None, gt=0, le=3600)
    compare_strides: bool = False
    rtol: float | None = Field(default=None, ge=0)
    atol: float | None = Field(default=None, ge=0)
    max_graphs: int | None = Field(default=None, ge=0)
    max_graph_breaks: int | None = Field(default=None, ge=0)
    reported_warning: _Text | None = None
    expects_refusal: _Text | None = None
    max_compile_ratio: float | None = Field(default=None, gt=0)
    max_slowdown: float | None = Field(default=None, gt=0)
    models: list[Annotated[str, AfterValidator(_model_name)]] = Field(default=[], max_length=10)
    files: list[Annotated[str, AfterValidator(_file_path)]] = Field(default=[], max_length=100)
    test: Annotated[str, AfterValidator(_node_id)] | None = None
    suite: Annotated[str, StringConstraints(pattern=rf"^{SUITE_PATTERN}@[0-9a-f]{{16}}$")] | None = None
    """The suite's name and its project's digest. Only a server writes this."""

    @model_validator(mode="after")
    def _name_the_keys_kind(self) -> Self:
        """Read `error` beside `max_graphs` as `recompile`, and so on, unless an exception is named too."""
        kinds = [SYMPTOM_KINDS[key] for key in self.symptom_keys]
        if self.reported_kind in BROAD_KINDS and self.reported_kind not in kinds:
            key = next(key for key, kind in SYMPTOM_KINDS.items() if kind == self.reported_kind)
            raise ValueError(f"reported_kind {self.reported_kind} needs the key {key}")
        meant = [kind for kind in kinds if BROAD_KINDS.get(kind, kind) == self.reported_kind]
        if meant and not self.reported_error:
            object.__setattr__(self, "reported_kind", meant[0])
        return self

    @model_validator(mode="after")
    def _check_the_tie(self) -> Self:
        if self.tied_to and set(self.devices) != {self.tied_to}:
            raise ValueError(f'a bug with tied_to = "{self.tied_to}" needs devices = ["{self.tied_to}"]')
        return self

    @property
    def runs_on(self) -> list[Device]:
        """Every device, unless the bug is tied to one. A suite's test runs only where its suite says."""
        return [each for each in DEVICES if each in self.devices or not (self.tied_to or self.suite)]

    @property
    def expected_on(self) -> list[Device]:
        """Where it is looked for before any run. A bug from an accelerator is not expected elsewhere."""
        return [each for each in self.runs_on if {each, "cpu"}.intersection(self.devices)]

    @property
    def home_device(self) -> Device:
        """The device that is meant where none is named: the first reported one that can be run."""
        return next((each for name in self.devices for each in DEVICES if each == name), "cpu")

    @property
    def broad_kind(self) -> Kind | None:
        """`reported_kind` as verdicts and the revision take it, so that either word for it gives the same."""
        return BROAD_KINDS.get(self.reported_kind, self.reported_kind)

    @property
    def kind(self) -> Kind | None:
        """The kind of failure that the file describes, by `reported_kind` or else by a key."""
        keys = [] if self.reported_error else self.symptom_keys
        return self.reported_kind or next((SYMPTOM_KINDS[key] for key in keys), None)

    @property
    def suite_name(self) -> str | None:
        return self.suite and self.suite.partition("@")[0]

    @property
    def symptom_keys(self) -> list[str]:
        """The keys that are set and that each say what the bug's failure is, as `max_graphs` does."""
        return [key for key in SYMPTOM_KINDS if getattr(self, key) is not None]

    @property
    def describes_failure(self) -> bool:
        """Whether the file says how the bug fails."""
        return bool(self.reported_kind or self.reported_error or self.symptom_keys)


class Bug(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    script: str
    """The whole file, block included. For a suite's test it is the block alone."""
    test_file: str = Field(default="", exclude=True)
    """For a suite's test, the file that defines it and others. A worker reads it from the project."""
    meta: Metadata = Metadata()
    files: dict[str, str] = {}
    """The content of each of `meta.files`, in base64."""

    @cached_property
    def code(self) -> str:
        """The script without its block. This is what runs, so a new title moves no line number."""
        if self.test_file:
            return _trimmed(self.test_file)
        lines = self.script.split("\n")
        block = _find_block(lines, self.id)
        return _trimmed("\n".join(lines[: block.start] + lines[block.stop :]))

    @property
    def text(self) -> str:
        """The bug as one file, as people read it."""
        return self.script + self.test_file

    def line_of_code(self, line: int) -> str:
        """Return a line of `code` without its indent, or nothing if there is no such line."""
        return "".join(self.code.split("\n")[line - 1 : line]).strip()

    def line_in_script(self, line: int) -> int:
        """Turn the number of a line of `code` into its number in the file."""
        kept = self._places_of_code(self.text.split("\n"))
        return kept[min(max(line, 1), len(kept)) - 1] + 1

    def with_code(self, code: str) -> "Bug":
        """Return this bug with other code of as many lines, each in the place of the old one."""
        if self.test_file:
            return Bug(**self.model_dump(), test_file=code)
        lines = self.script.split("\n")
        for place, line in zip(self._places_of_code(lines), code.split("\n"), strict=False):
            lines[place] = line
        return Bug(**self.model_dump() | {"script": "\n".join(lines)})

    def _places_of_code(self, lines: list[str]) -> list[int]:
        block = _find_block(lines, self.id)
        outside: list[int] = [*range(block.start), *range(block.stop, len(lines))]
        return list(dropwhile(lambda index: not lines[index], outside))

    @cached_property
    def title(self) -> str:
        return self.meta.title or (ast.get_docstring(parse_python(self.code)) or self.id).split("\n")[0]

    @cached_property
    def revision(self) -> str:
        """A hash of everything that can change a run's verdict."""
        keys = set(_JUDGING_KEYS)
        if self.meta.reported_kind == "missing_error":
            keys.add("reported_error")
        affecting = self.meta.model_dump(include=keys, exclude_defaults=True)
        if self.meta.reported_kind:
            affecting["reported_kind"] = self.meta.broad_kind
        if self.files:
            affecting["files"] = self.files
        # This is the hash of the JSON list of all three.
        digest = _hash_of_code(self.code).copy()
        digest.update(json.dumps([affecting, len(set(self.meta.devices)) > 1], sort_keys=True)[1:].encode())
        return digest.hexdigest()[:16]

    @property
    def script_name(self) -> str:
        """The script's path in a run's working folder."""
        return self.meta.test.partition("::")[0] if self.meta.test else SCRIPT_NAME


# A file may define thousands of tests, so what follows from the code alone is worked out once.
@lru_cache(maxsize=16)
def _trimmed(code: str) -> str:
    return code.strip("\n") + "\n"


@lru_cache(maxsize=16)
def _hash_of_code(code: str) -> "hashlib._Hash":
    # Editors add and strip trailing spaces unasked.
    bare = _trimmed("\n".join(line.rstrip() for line in code.split("\n")))
    return hashlib.sha256(f"[{json.dumps(bare)}, ".encode())


def load_bug(path: Path) -> Bug:
    """Read a bug file, and the files that it names from the folder beside it."""
    script = read_text(path, MAX_SCRIPT_BYTES)
    folder, meta = path.with_suffix(""), _read_metadata(script, path)
    files = {name: _read_file(folder, name) for name in meta.files}
    return parse_bug(path.stem, script, path, files)


def _read_file(folder: Path, name: str) -> str:
    path = folder / name
    if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
        raise BadFile(path, None, "`files` names this, but it is not a file inside the bug's folder")
    if path.suffix == ".py":
        return base64.b64encode(read_text(path, MAX_FILES_BYTES).encode()).decode()
    return base64.b64encode(read_bytes(path, MAX_FILES_BYTES)).decode()


def parse_bug(bug_id: str, script: str, source: object, files: Mapping[str, str] | None = None) -> Bug:
    """Make a bug of a script that someone gave, and its files. Raise `BadFile`, naming `source`, if invalid.

    The key `suite` is refused, since a run of such a bug is given that suite's project.
    """
    bug = parse_stored_bug(bug_id, script, source, files)
    if bug.meta.suite:
        raise BadFile(source, None, "it has the key `suite`, which only a server writes, for a suite's tests")
    return bug


def parse_stored_bug(
    bug_id: str, script: str, source: object, files: Mapping[str, str] | None = None, test_file: str = ""
) -> Bug:
    """Make a bug of a script that a server wrote or stored, which may be a test of a suite."""
    meta, files, size = _read_metadata(script, source), files or {}, 0
    if meta.suite and not test_file:  # Exports up to version 2 have each test's file behind its block.
        block, end, test_file = script.partition("\n# ///\n")
        script = block + end
    for name in meta.files:
        if name not in files:
            raise BadFile(
                source, None, f"`files` names {name}, which must lie in the folder {bug_id}/ beside it"
            )
        if any(other.startswith(f"{name}/") for other in meta.files):
            raise BadFile(source, None, f"`files` names {name} as both a file and a folder")
        try:
            size += len(base64.b64decode(files[name], validate=True))
        except ValueError as error:
            raise BadFile(source, None, f"the content of {name} is damaged") from error
    if size > MAX_FILES_BYTES:
        raise BadFile(source, None, f"its `files` are larger than the limit of {MAX_FILES_BYTES:,} bytes")
    return Bug(
        id=bug_id,
        script=script,
        test_file=test_file,
        meta=meta,
        files={name: files[name] for name in meta.files},
    )


def _read_metadata(script: str, source: object) -> Metadata:
    try:
        parse_python(script)
    except SyntaxError as error:
        raise BadFile(source, error.lineno, f"invalid Python: {error.msg}") from error
    lines = script.split("\n")
    block = _find_block(lines, source)
    # Leading blank lines keep the TOML's line numbers equal to the file's.
    content = [re.sub(r"^# ?", "", line) for line in lines[block][1:-1]]
    toml = "\n" * (block.start + 1) + "\n".join(content)
    document = parse_toml(toml, source)
    tools = document.get("tool", {})
    table = tools.get("compilewatch", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise BadFile(source, block.start + 1, "tool.compilewatch must be a table")
    for key in document.keys() & Metadata.model_fields.keys() - {"dependencies"}:
        raise BadFile(source, block.start + 1, f"{key} belongs under [tool.compilewatch]")
    try:
        return Metadata.model_validate({"dependencies": document.get("dependencies", []), **table})
    except ValidationError as error:
        raise invalid_key(error, toml, source) from error


def render_bug(meta: Metadata, code: str) -> str:
    """Write the text of a catalog file."""
    return f"{render_block(meta)}{code.rstrip()}\n"


def render_block(meta: Metadata) -> str:
    table: dict[str, Any] = meta.model_dump(exclude_defaults=True) | {"devices": meta.devices}
    document = {"dependencies": table.pop("dependencies")} if meta.dependencies else {}
    if meta.notes:
        table["notes"] = tomlkit.item(table.pop("notes")).multiline(True)
    toml = tomlkit.dumps(document | {"tool": {"compilewatch": table}})
    block = "".join(f"# {line}".rstrip() + "\n" for line in toml.rstrip("\n").split("\n"))
    return f"# /// script\n{block}# ///\n"


def _find_block(lines: list[str], source: object) -> slice:
    stripped = [line.rstrip() for line in lines]
    if "# /// script" not in stripped:
        return slice(0, 0)
    start = stripped.index("# /// script")
    for number in range(start + 1, len(lines)):
        if stripped[number] == "# ///":
            return slice(start, number + 1)
        if stripped[number] and not stripped[number].startswith("#"):
            break
    raise BadFile(source, start + 1, "the `# /// script` block has no closing `# ///` line")
