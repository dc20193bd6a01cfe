import pytest

from compilewatch_common.git import GitError, git


def test_the_repository_of_a_hook_that_started_us_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "foreign"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    (tmp_path / "a").touch()
    git(tmp_path, "init")
    git(tmp_path, "add", "a")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".git", "a"]


def test_a_failure_says_why(tmp_path, monkeypatch):
    with pytest.raises(GitError, match="missing"):
        git(tmp_path / "missing", "status")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GitError, match="git could not be run"):
        git(tmp_path, "status")
