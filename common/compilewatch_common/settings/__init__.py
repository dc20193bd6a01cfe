"""Configuration: one TOML file, overridden by `COMPILEWATCH_*` variables, then by flags."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    ByteSize,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.files import invalid_key, parse_toml, read_text
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.settings import tables
from compilewatch_common.settings.subscriptions import SubscriptionSettings
from compilewatch_common.settings.suites import SuiteSettings, anchored_suite
from compilewatch_common.settings.tables import AbsolutePath, Size
from compilewatch_common.vocabulary import Device

CHANNEL_PATTERN = r"^[A-Za-z0-9][\w.-]{0,63}$"
_MAX_CONFIG_BYTES = 1_000_000
_PYTORCH = "https://download.pytorch.org/whl"
STANDARD_INDEXES = {
    "nightly-cpu": f"{_PYTORCH}/nightly/cpu",
    "nightly-cuda": f"{_PYTORCH}/nightly/cu132",
    "release-cpu": f"{_PYTORCH}/cpu",
    "release-cuda": None,  # The default package index carries the CUDA builds.
}


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder")
    return path


def _site(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+(/[^\s/?#]+)*/?", url):
        raise ValueError("write an address like https://watch.example.org or https://user.github.io/repo")
    return url


class ChannelSettings(BaseModel, extra="forbid"):
    name: str = Field(pattern=CHANNEL_PATTERN)
    device: Device = "cpu"
    index: str | None = Field(default=None, min_length=1)
    backfill: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _complete(self) -> "ChannelSettings":
        if self.index is None and self.name not in STANDARD_INDEXES:
            raise ValueError(f"index is required, unless name is one of {', '.join(STANDARD_INDEXES)}")
        if "device" not in self.model_fields_set and self.name.endswith("-cuda"):
            self.device = "cuda"
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="COMPILEWATCH_", env_nested_delimiter="__")

    data: AbsolutePath = Field(default_factory=lambda: user_data_path("compilewatch"))
    database: SecretStr | None = None
    catalog: list[Annotated[AbsolutePath, AfterValidator(_existing_folder)]] | None = None
    channel: list[ChannelSettings] | None = None
    suite: list[SuiteSettings] = []
    subscription: list[SubscriptionSettings] = []
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=1, le=65535)
    public_url: Annotated[str, AfterValidator(_site)] | None = None
    poll_interval: float = Field(default=300, gt=0)
    default_index: str | None = None
    pythons: list[AbsolutePath] = []
    disk_budget: Size = ByteSize(20 * 10**9)
    jobs: int = Field(default_factory=lambda: len(os.sched_getaffinity(0)), ge=1)
    timeout: float = Field(default=180, gt=0)
    memory_limit: Size = ByteSize(8 * 10**9)
    model_size_limit: Size = ByteSize(2 * 10**9)
    sandbox: Literal["optional", "preferred", "required"] = "preferred"
    github: tables.GitHubSettings = tables.GitHubSettings()
    bisection: tables.BisectionSettings = tables.BisectionSettings()
    explanations: tables.ExplanationSettings = tables.ExplanationSettings()
    variants: tables.VariantSettings = tables.VariantSettings()
    checks: tables.CheckSettings = tables.CheckSettings()
    kernels: tables.KernelSettings = tables.KernelSettings()
    alerts: tables.AlertSettings = tables.AlertSettings()
    api: tables.ApiSettings = tables.ApiSettings()
    fleet: tables.FleetSettings = tables.FleetSettings()
    operations: tables.OperationsSettings = tables.OperationsSettings()
    _file: Path | None = PrivateAttr(None)
    _text: str = PrivateAttr("")
    _overridden: dict[str, str] = PrivateAttr(default_factory=dict)
    """The flag or variable that each key came from, if it is not the file's."""

    @field_validator("channel", "suite")
    @classmethod
    def _distinct(cls, entries: list[Any] | None, info: ValidationInfo) -> list[Any] | None:
        names = [entry.name for entry in entries or []]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two {info.field_name}s are named {name}")
        return entries

    @property
    def site(self) -> str:
        """Where links in alerts and feeds lead, without a final slash."""
        return (self.public_url or f"http://{self.host}:{self.port}").rstrip("/")

    @property
    def has_file(self) -> bool:
        return self._file is not None

    def refusal(self, location: tuple[str | int, ...], cause: str) -> BadFile:
        """Make the error for a value that proves wrong after loading, with its file and line."""
        problem = PydanticCustomError("refused", "{cause}", {"cause": cause})
        error = ValidationError.from_exception_data("", [{"type": problem, "loc": location, "input": None}])
        return _located(error, self._overridden, self._text, self._file or "the configuration")

    @property
    def own_paths(self) -> tuple[Path, ...]:
        """The data folder and the configuration file. They hold secrets, and may lie inside a project."""
        return tuple(path.resolve() for path in (self.data, self._file) if path)

    @property
    def own_catalog(self) -> Path:
        """Where new bugs are written."""
        return self.catalog[-1] if self.catalog else self.data / "catalog"

    @property
    def catalog_folders(self) -> list[Path]:
        return [BUNDLED_CATALOG, self.own_catalog] if self.catalog is None else self.catalog

    def channels(self, has_gpu: bool) -> list[ChannelSettings]:
        if self.channel is not None:
            return self.channel
        return [ChannelSettings(name=name) for name in STANDARD_INDEXES if has_gpu or name.endswith("-cpu")]


def load_settings(config: Path | None = None, data: Path | None = None, **flags: object) -> Settings:
    """Read the file, the variables and the flags. Flags that are None were not given."""
    text = read_text(config, _MAX_CONFIG_BYTES) if config else ""
    stored = _anchored(parse_toml(text, config), config.absolute().parent) if config else {}
    for key in stored.keys() - Settings.model_fields.keys():
        line = next((n for n, row in enumerate(text.split("\n"), 1) if key in row.split("#")[0]), None)
        raise BadFile(config, line, f"{key}: unknown key")
    try:
        variables = EnvSettingsSource(Settings)()
    except (SettingsError, RecursionError) as error:
        raise CompilewatchError(f"COMPILEWATCH_*: {error}; write lists and tables as JSON") from error
    given = {key: value for key, value in {"data": data, **flags}.items() if value is not None}
    overridden = {key: f"COMPILEWATCH_{key.upper()}" for key in variables} | {
        key: f"--{key}" for key in given
    }
    values: dict[str, Any] = _merged(stored, variables) | given
    try:
        settings = Settings(**values)
    except ValidationError as error:
        raise _located(error, overridden, text, config) from None
    settings._file, settings._text, settings._overridden = config and config.absolute(), text, overridden
    return settings


def _merged(stored: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
    """Lay the variables over the file's values. A table keeps the keys that no variable names."""
    shared = (key for key in stored.keys() & variables.keys() if isinstance(stored[key], dict))
    nested = {key: _merged(stored[key], variables[key]) for key in shared if isinstance(variables[key], dict)}
    return stored | variables | nested


def _located(error: ValidationError, overridden: dict[str, str], text: str, file: object) -> BadFile:
    """Place a complaint at the flag, the variable or the line that its value came from."""
    source = overridden.get(str(error.errors()[0]["loc"][0]))
    return invalid_key(error, "", source) if source else invalid_key(error, text, file)


def _anchored(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the file's relative paths relative to the file."""

    def anchor(value: object) -> object:
        if isinstance(value, list):
            return [item if isinstance(item, list) else anchor(item) for item in value]
        if isinstance(value, dict):
            return value | {key: anchor(value[key]) for key in value.keys() & {"index", "clone"}}
        if isinstance(value, str) and value and "://" not in value:
            return str(folder / Path(value).expanduser())
        return value

    if isinstance(document.get("suite"), list):
        document = document | {"suite": [anchored_suite(each, folder) for each in document["suite"]]}
    paths = {"data", "catalog", "pythons", "channel", "default_index", "bisection"}
    return {key: anchor(value) if key in paths else value for key, value in document.items()}
