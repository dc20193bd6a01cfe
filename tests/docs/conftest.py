"""The recipes run against the same live server as the API's tests."""

from tests.server.conftest import fixed_bug, site

__all__ = ["fixed_bug", "site"]
