"""The keys for bugs that are no wrong value, and a bug's own files."""

import base64

import pytest

from compilewatch_common.bugs import MAX_FILES_BYTES, Bug, Metadata, load_bug, parse_bug, render_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.signatures import Failure, is_reported, same_failure, symptom, with_way
from compilewatch_common.similarity import Traits

CODE = "import torch\n"
KEYS = {
    "max_graphs": 0,
    "max_graph_breaks": 0,
    "reported_warning": "slow path",
    "expects_refusal": "Unsupported",
    "max_compile_ratio": 3,
    "max_slowdown": 1.5,
    "models": ["owner/model@v1"],
}


def written(folder, files, listed=None):
    for name, content in files.items():
        (folder / "bug" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "bug" / name).write_bytes(content)
    names = ", ".join(f'"{name}"' for name in listed or files)
    (folder / "bug.py").write_text(f"# /// script\n# [tool.compilewatch]\n# files = [{names}]\n# ///\n{CODE}")
    return folder / "bug.py"


def test_each_key_is_part_of_the_revision():
    metas = [Metadata(), *(Metadata(**{key: value}) for key, value in KEYS.items())]
    assert len({parse_bug("bug", render_bug(meta, CODE), "bug.py").revision for meta in metas}) == len(metas)


def test_a_files_content_is_part_of_the_revision_but_a_modules_line_ends_are_not(tmp_path):
    def revision(module, data):
        return load_bug(written(tmp_path, {"lib/helper.py": module, "data.bin": data})).revision

    plain = revision(b"a = 1\n", b"\0\r\n")
    assert revision(b"\xef\xbb\xbfa = 1\r\n", b"\0\r\n") == plain
    assert plain not in (revision(b"a = 2\n", b"\0\r\n"), revision(b"a = 1\n", b"\0\n"))
    assert base64.b64decode(load_bug(tmp_path / "bug.py").files["data.bin"]) == b"\0\n"


@pytest.mark.parametrize("name", ["../other.py", "/etc/hostname", "repro.py", ".hidden", "a//b"])
def test_a_file_must_be_named_inside_the_bugs_folder(tmp_path, name):
    with pytest.raises(BadFile, match="give a path inside the bug's folder"):
        load_bug(written(tmp_path, {}, [name]))


def test_a_missing_linked_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(BadFile, match="not a file inside the bug's folder"):
        load_bug(written(tmp_path, {"here": b""}, ["gone"]))
    (tmp_path / "secret").touch()
    (tmp_path / "bug" / "link").symlink_to(tmp_path / "secret")
    with pytest.raises(BadFile, match="not a file inside the bug's folder"):
        load_bug(written(tmp_path, {}, ["link"]))
    with pytest.raises(BadFile, match="larger than the limit"):
        load_bug(written(tmp_path, {"one": bytes(MAX_FILES_BYTES), "two": b"1"}))
    with pytest.raises(BadFile, match="must lie in the folder bug/"):
        parse_bug("bug", (tmp_path / "bug.py").read_text(), "pasted")


@pytest.mark.parametrize("name", ["../model", "a/b/c", "owner/model@", "https://example.org/m"])
def test_a_model_is_named_as_the_hub_names_it(name):
    with pytest.raises(ValueError, match="Hugging Face repository"):
        Metadata(models=[name])


@pytest.mark.parametrize("kind", [None, "error", "recompile"])
def test_a_budget_says_what_the_bug_is_so_that_a_stray_error_is_another_failure(kind):
    meta = Metadata(max_graphs=1, reported_kind=kind)
    assert is_reported(symptom("max_graphs"), meta)
    assert not is_reported(symptom("max_graph_breaks"), meta)
    assert not is_reported(Failure("error", "KeyError: max_graphs breaks"), meta)


@pytest.mark.parametrize(
    ("broad", "kind", "key", "revision"),
    [
        ("error", "recompile", {"max_graphs": 1}, "71d1c392b8db94cd"),
        ("timeout", "slow_call", {"max_slowdown": 2}, "74a838571019ff1f"),
    ],
)
def test_the_broad_word_for_a_keys_kind_means_the_same_and_keeps_its_revision(broad, kind, key, revision):
    for word in (broad, kind):
        bug = Bug(id="bug", script="pass", meta=Metadata(reported_kind=word, **key))
        assert (bug.meta.reported_kind, bug.revision) == (kind, revision)


def test_an_exception_that_is_named_beside_a_budget_is_still_the_bug():
    meta = Metadata(max_graphs=1, reported_kind="error", reported_error="KeyError")
    assert is_reported(Failure("error", "KeyError: 1"), meta) and is_reported(symptom("max_graphs"), meta)


def test_a_kind_that_no_run_could_have_is_refused():
    with pytest.raises(BadFile, match="reported_kind recompile needs the key max_graphs"):
        parse_bug(
            "bug", '# /// script\n# [tool.compilewatch]\n# reported_kind = "recompile"\n# ///\n', "bug.py"
        )


def test_a_recompile_is_no_exception_to_find_duplicates_by():
    bug = Bug(id="bug", script="pass", meta=Metadata(max_graphs=1))
    for traits in (Traits.of(bug), Traits.of(bug, seen=symptom("max_graphs"))):
        assert (traits.kind, traits.errors) == ("recompile", ())


def test_running_out_of_time_is_a_long_compile_too():
    assert is_reported(Failure("timeout", "timeout"), Metadata(max_compile_ratio=3))
    assert not same_failure(symptom("max_compile_ratio"), symptom("max_slowdown"))


def test_the_way_does_not_keep_a_signature_from_matching_its_report():
    failure = Failure("error", with_way("KeyError at export/_trace.py:_export", "export"))
    assert failure.signature.endswith(" [export]")
    assert is_reported(failure, Metadata(reported_error="KeyError"))
