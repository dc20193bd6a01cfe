from concurrent.futures import ThreadPoolExecutor

import pytest

from compilewatch_common.bugs import load_bug
from compilewatch_common.errors import BadFile
from compilewatch_server.catalog.importer import draft_from_text, save
from tests.server.catalog.importer.samples import SCRIPT, WHOLE, draft, fenced

OTHER = SCRIPT.replace("flip", "roll")


def add(new, folder):
    return save(new, folder, map(load_bug, folder.glob("*.py")))


def test_the_file_is_the_draft_and_nothing_else_is_left(tmp_path):
    new = draft(SCRIPT)
    saved = save(new, tmp_path / "new" / "catalog", [])
    assert saved.created
    assert list(saved.path.parent.iterdir()) == [saved.path]
    assert load_bug(saved.path) == new.bug


@pytest.mark.parametrize(
    "again", [WHOLE, WHOLE.replace("Flipping", "Reversing"), SCRIPT.replace("Odd", "All")]
)
@pytest.mark.parametrize("edit", [("", ""), ("flip(0)", "flip(-1)"), ("Flipping trips", "Mine")])
def test_adding_again_changes_nothing(tmp_path, again, edit):
    path = add(draft_from_text(WHOLE, source="-"), tmp_path).path
    edited = path.read_text().replace(*edit)
    path.write_text(edited)
    saved = add(draft_from_text(again, source="-"), tmp_path)
    assert (saved.created, saved.path, saved.bug.script) == (False, path, edited)
    assert [file.read_text() for file in tmp_path.iterdir()] == [edited]


def test_a_renamed_file_is_known_by_its_upstream(tmp_path):
    path = add(draft_from_text(SCRIPT, source="-", upstream="a/b#1"), tmp_path).path.rename(
        tmp_path / "mine.py"
    )
    assert add(draft_from_text(OTHER, source="-", upstream="A/b#1"), tmp_path).path == path


def test_a_bug_known_from_another_folder_is_not_copied(tmp_path):
    saved = save(draft(SCRIPT), tmp_path, [draft(SCRIPT).bug])
    assert (saved.created, saved.path, list(tmp_path.iterdir())) == (False, None, [])


def test_two_reports_with_one_title_both_get_in(tmp_path):
    assert [add(draft(fenced(code)), tmp_path).created for code in (SCRIPT, OTHER)] == [True, True]


def test_of_simultaneous_adds_one_creates(tmp_path):
    new = draft(SCRIPT)
    with ThreadPoolExecutor(8) as pool:
        created = list(pool.map(lambda _: save(new, tmp_path, []).created, range(8)))
    assert created.count(True) == 1


def test_a_file_that_an_edit_broke_is_named_and_kept(tmp_path):
    path = add(draft(SCRIPT), tmp_path).path
    path.write_text("def (")
    with pytest.raises(BadFile, match=f"{path.name}:1: invalid Python"):
        save(draft(SCRIPT), tmp_path, [])
    assert path.read_text() == "def ("


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadFile, match="file: cannot write here"):
        save(draft(SCRIPT), tmp_path / "file", [])
