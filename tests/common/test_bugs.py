import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compilewatch_common.bugs import MAX_SCRIPT_BYTES, Metadata, load_bug, parse_bug, render_bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import BadFile
from compilewatch_common.resources import BUNDLED_CATALOG

CODE = "import torch\nprint('größe · 大小')\n"
SCRIPT = render_bug(Metadata(title="Größe", devices=["cpu", "cuda"]), CODE)


def revision(code=CODE, **meta):
    return parse_bug("b", render_bug(Metadata(**meta), code), "b").revision


def test_a_script_with_no_block_is_a_bug():
    bug = parse_bug("plain", '"""What goes wrong.\n\nMore."""\nimport torch\n', "plain.py")
    assert (bug.title, bug.meta.devices) == ("What goes wrong.", ["cpu"])


def test_only_what_affects_a_run_changes_the_revision():
    assert revision() == revision(title="New", labels=["a"], workaround="w", reported_error="E: e")
    assert revision() == parse_bug("b", CODE, "b").revision
    assert revision() == revision(CODE.replace("\n", "  \n") + " \n")
    changed = [revision("import os\n"), revision(env={"A": "1"}), revision(timeout=5), revision(rtol=0)]
    assert len({revision(), revision(dependencies=["einops"]), revision(compare_strides=True), *changed}) == 7


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + SCRIPT.encode(),
        SCRIPT.encode("utf-16"),
        ("\n\n" + SCRIPT.rstrip()).encode(),
    ],
    ids=["crlf", "bom", "utf-16", "blank lines"],
)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "b.py").write_bytes(saved)
    bug = load_bug(tmp_path / "b.py")
    assert (bug.title, bug.code) == ("Größe", CODE)


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_any_title_survives_the_block_and_stays_out_of_the_code(title):
    bug = parse_bug("b", render_bug(Metadata(title=title), CODE), "b")
    assert (bug.meta.title, bug.code) == (title, CODE)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('# titel = "x"', "b.py:4: titel: unknown key"),
        ('# devices = ["tpu"]', "b.py:4: devices.0: Input should be 'cpu', 'cuda'"),
        ("# timeout = soon", "b.py:4: invalid TOML"),
        ('# dependencies = ["x @ https://example.invalid/x.whl"]', "b.py:4: dependencies.0: name a package"),
        ("import torch", "b.py:1: the `# /// script` block has no closing"),
        ("def broken(:", "b.py:4: invalid Python"),
    ],
)
def test_a_fault_is_named_with_its_line(line, message):
    with pytest.raises(BadFile) as caught:
        parse_bug("b", f"# /// script\n# [tool.compilewatch]\n# labels = []\n{line}\n# ///\n", "b.py")
    assert str(caught.value).startswith(message)


def test_bad_files_cost_only_themselves(tmp_path):
    files = {
        "good": b"x = 1",
        "binary": b"\0\1\2\xff",
        "huge": b"#" * (MAX_SCRIPT_BYTES + 1),
        "a b": b"",
        ".#lock": b"(",
    }
    for name, content in files.items():
        (tmp_path / f"{name}.py").write_bytes(content)
    catalog = load_catalog([tmp_path])
    assert list(catalog.bugs) == ["good"]
    assert [problem.brief.split(":")[0] for problem in catalog.problems] == ["a b.py", "binary.py", "huge.py"]


def test_the_bundled_catalog_is_whole():
    catalog = load_catalog([BUNDLED_CATALOG])
    metas = [bug.meta for bug in catalog.bugs.values()]
    assert catalog.problems == []
    reported, own = ([meta for meta in metas if bool(meta.parent) == is_own] for is_own in (False, True))
    assert len({meta.upstream for meta in reported} - {None}) == len(reported)
    assert len(own) <= 30 and all(meta.parent in catalog.bugs and not meta.upstream for meta in own)
    assert len(metas) >= 300
    assert all(any(label.startswith("area: ") for label in meta.labels) for meta in metas)
    kinds = {meta.reported_kind for meta in metas if meta.reported_kind or not meta.symptom_keys}
    assert kinds == {"error", "wrong", "missing_error", "crash", "timeout"}
    cuda_only = [meta for meta in metas if meta.devices == ["cuda"]]
    assert len(cuda_only) >= 50
    assert sum("cuda" in meta.expected_on for meta in metas) >= 240


def test_a_tie_changes_no_revision_and_must_name_the_reported_device():
    free, tied = (
        f"# /// script\n# [tool.compilewatch]\n# {key}\n# ///\nx = 1\n" for key in ("", 'tied_to = "cpu"')
    )
    bugs = [parse_bug("b", script, "b.py") for script in (free, tied)]
    assert [bug.meta.runs_on for bug in bugs] == [["cpu", "cuda"], ["cpu"]]
    assert bugs[0].revision == bugs[1].revision
    with pytest.raises(BadFile, match='tied_to = "cuda" needs devices'):
        parse_bug("b", tied.replace("cpu", "cuda"), "b.py")
