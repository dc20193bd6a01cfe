"""Which of a user's files a run is given."""

from pathlib import Path

import pytest

from compilewatch_worker.builds.trees import Tree
from compilewatch_worker.system.readable import importable, installation, is_within

CODE = ["module.py", "fast.so", "package/__init__.py", "package/data/table.csv", "loose/deeper/helper.py"]
DATA = ["notes.txt", "loose/passwords.txt", "tests/size.txt"]
NEVER = [".env", ".git/config", "package/data/.env", "loose/.env", "venv/pyvenv.cfg", "state/bugs/bug.py"]


@pytest.fixture
def project(tmp_path):
    for name in [*CODE, *DATA, *NEVER, "../outside/secret.py"]:
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).touch()
    for link, target in {"out": "../outside", "out.py": "../outside/secret.py", "env.txt": ".env"}.items():
        (tmp_path / "project" / link).symlink_to(target)
    return tmp_path / "project"


def given(project, parts):
    parts = [part.resolve() for part in parts]
    return [name for name in [*CODE, *DATA, *NEVER, "out.py"] if is_within((project / name).resolve(), parts)]


def test_an_import_path_gives_its_code_and_its_packages_data(project):
    assert given(project, importable(project, [project / "state"])) == CODE


def test_a_folder_that_pip_filled_is_given_without_its_dotfiles(project):
    (project / "tiny-1.0.dist-info").mkdir()
    assert given(project, importable(project, [project / "state"])) == CODE + DATA


def test_a_tree_of_tests_gives_the_projects_own_files(project):
    tree = Tree(project, tuple(Path(child.name) for child in project.iterdir()), (project / "state",))
    assert given(project, tree.readable) == CODE + DATA


def test_a_venv_that_is_the_projects_folder_gives_only_what_is_installed(project):
    (project / "lib").mkdir()
    assert installation(project) == [project / "lib"]
