"""What an API token may be allowed to do."""

from collections.abc import Iterable
from typing import Literal, get_args

from compilewatch_common.errors import CompilewatchError

Scope = Literal["bugs", "bisections", "subscriptions", "worker", "operator"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
USUAL_SCOPES: tuple[Scope, ...] = ("bugs", "bisections", "subscriptions")
"""What a token has unless told otherwise, and what `operator` implies."""


def read_scopes(names: Iterable[str]) -> tuple[Scope, ...]:
    """Return the scopes with these names in their usual order, or refuse the names."""
    wanted = set(names)
    if not wanted or wanted.difference(SCOPES):
        raise CompilewatchError(f"a token's scopes are one or more of {', '.join(SCOPES)}")
    return tuple(scope for scope in SCOPES if scope in wanted)
