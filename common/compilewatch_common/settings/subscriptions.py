"""The `[[subscription]]` tables."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator, model_validator

from compilewatch_common.vocabulary import ChangeType

_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){5,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
SECRET_FORM = "whsec_ followed by base64, such as `openssl rand -base64 32` prints"


def is_signing_secret(text: str) -> bool:
    """Say whether a text is a key that the Standard Webhooks libraries read."""
    return bool(_SECRET.fullmatch(text))


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name) or name.startswith("whsec_"):
        raise ValueError("give the name of a variable, such as ALERT_URL, and not its value")
    return name


_Variable = Annotated[str, AfterValidator(_variable)]
_Name = Annotated[str, Field(min_length=1, max_length=200)]


class SubscriptionSettings(BaseModel, extra="forbid", str_strip_whitespace=True):
    transport: Literal["webhook", "email", "chat"]
    target: str | None = Field(default=None, min_length=1)
    target_env: _Variable | None = None
    """The variable that holds the target. It is read only when a message is sent."""
    secret: SecretStr | None = None
    secret_env: _Variable | None = None
    topic: Literal["changes", "release_fix", "quiet"] = "changes"
    bug: _Name | None = None
    label: _Name | None = None
    channel: _Name | None = None
    types: list[ChangeType] = Field(default=[], max_length=20)

    @field_validator("target")
    @classmethod
    def _not_a_variable(cls, target: str | None) -> str | None:
        if target and target.startswith("$"):
            raise ValueError('to take it from a variable, write target_env = "NAME"')
        return target

    @field_validator("secret")
    @classmethod
    def _signs(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None and not is_signing_secret(secret.get_secret_value()):
            raise ValueError(f"it must be {SECRET_FORM}")
        return secret

    @model_validator(mode="after")
    def _complete(self) -> "SubscriptionSettings":
        if (self.target is None) == (self.target_env is None):
            raise ValueError("give either target or target_env")
        if self.secret and self.secret_env:
            raise ValueError("give secret or secret_env, not both")
        if (self.secret or self.secret_env) and self.transport != "webhook":
            raise ValueError("only a webhook has a secret")
        return self
