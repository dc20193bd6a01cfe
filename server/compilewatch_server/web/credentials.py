"""How a request shows that it may read private suites: by a token, or by a browser's key."""

from starlette.datastructures import Headers

READING_COOKIE = "compilewatch_reader"


def has_credentials(headers: Headers) -> bool:
    """Say whether a request may get more than a stranger does, so that its answer is for no one else."""
    return "authorization" in headers or READING_COOKIE in headers.get("cookie", "")
