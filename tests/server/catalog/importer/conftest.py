import pytest

from tests.support.github import FakeGitHub


@pytest.fixture
def github():
    with FakeGitHub(token="secret") as fake:
        yield fake
