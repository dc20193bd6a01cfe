import json

import pytest
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch.verify import Verification
from compilewatch_common.bugs import Metadata, load_bug, render_bug
from tests.server.catalog.importer.samples import SCRIPT, WHOLE, fenced, report


@pytest.fixture
def run(tmp_path, monkeypatch, github):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COMPILEWATCH_GITHUB__API_URL", github.url)
    monkeypatch.setenv("COMPILEWATCH_GITHUB__TOKEN", github.token)
    return lambda *arguments, **options: CliRunner().invoke(
        app, ["add", *arguments, "--data", "data"], **options
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_report_goes_to_the_data_folders_catalog(run, tmp_path, encoding):
    (tmp_path / "issue#1.md").write_text(WHOLE, encoding, newline="\r\n")
    result = run("issue#1.md")
    [path] = (tmp_path / "data" / "catalog").iterdir()
    assert (result.exit_code, result.stdout) == (0, f"{path}\n")
    assert load_bug(path).code == SCRIPT


def test_json_from_standard_input_twice(run, tmp_path):
    first, second = (
        json.loads(run("-", "--catalog", "bugs", "--json", input=WHOLE).stdout) for _ in range(2)
    )
    assert first["script"] == (tmp_path / "bugs" / f"{first['id']}.py").read_text()
    assert [first[key] for key in ("title", "devices", "reported_version", "reported_error", "created")] == [
        "Flipping trips the compiler",
        ["cpu"],
        "2.5.1+cu124",
        "IndexError: no axis 1",
        True,
    ]
    assert (second["id"], second["created"]) == (first["id"], False)


def test_a_dry_run_prints_the_file_and_writes_nothing(run, tmp_path):
    result = run("-", "--dry-run", input=WHOLE)
    assert result.stdout.startswith("# /// script\n")
    assert result.stdout.endswith(SCRIPT)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("source", ["pytorch/pytorch#7", "https://github.com/pytorch/pytorch/issues/7"])
def test_a_github_issue(run, tmp_path, github, source):
    github.add("pytorch/pytorch#7", body="It breaks.", comments=[SCRIPT], labels=["oncall: pt2"])
    result = run(source, "--catalog", "bugs")
    assert "note: Took the repro from comment 1." in result.stderr
    assert load_bug(tmp_path / "bugs" / "pt7.py").meta.labels == ["oncall: pt2"]
    assert github.requests[0].headers["authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        ("-", b"It breaks.", "standard input: no usable repro: the report holds no Python code"),
        ("-", b"\x89PNG\0\0\0\1", "standard input: this is binary data, not text"),
        ("-", b"a" * 10**7, "standard input: larger than the limit of 500,000 bytes"),
        ("gone.md", b"", "gone.md: No such file or directory"),
        ("a/b#1", b"", "a/b#1: no such issue, or it is private"),
        ("https://example.org/1", b"", "https://example.org/1: not a GitHub issue"),
    ],
    ids=["prose", "binary", "large", "missing file", "missing issue", "other site"],
)
def test_a_refusal_is_one_line_and_writes_nothing(run, tmp_path, source, content, message):
    result = run(source, input=content)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith(f"error: {message}")
    assert list(tmp_path.iterdir()) == []


def test_a_sentence_that_happens_to_parse_is_not_code(run):
    assert "holds no Python code" in run("-", input="torch.compile is slow\n").stderr


@pytest.mark.parametrize("typed", ["7", "https://github.com/pytorch/pytorch/issues/7"])
def test_the_upstream_issue_can_be_given(run, typed):
    assert json.loads(run("-", "--upstream", typed, "--json", input=WHOLE).stdout)["id"] == "pt7"
    assert "--upstream: soon is not an issue" in run("-", "--upstream", "soon", input=WHOLE).stderr


def test_a_bugs_helper_files_come_along_and_replace_nothing(run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "helper.py").write_text(SCRIPT)
    (tmp_path / "mine.py").write_text(render_bug(Metadata(files=["helper.py"]), "import helper"))
    run("mine.py", "--catalog", "bugs")
    assert load_bug(tmp_path / "bugs" / "mine.py") == load_bug(tmp_path / "mine.py")
    (tmp_path / "bugs" / "mine.py").unlink()
    (tmp_path / "mine" / "helper.py").write_text("changed = True\n")
    assert "another helper.py is already in" in run("mine.py", "--catalog", "bugs").stderr
    assert (tmp_path / "bugs" / "mine" / "helper.py").read_text() == SCRIPT


@pytest.mark.parametrize(
    ("verdicts", "kept"),
    [
        (["fail", "pass", "fail"], ["pt7", "pt7-3"]),
        (["pass", "fail", "skip"], ["pt7-2"]),
        (["skip", "fail", "pass"], ["pt7", "pt7-2"]),
        (["pass", "pass", "pass"], ["pt7"]),
    ],
)
def test_verify_keeps_each_example_that_shows_the_bug(run, tmp_path, monkeypatch, verdicts, kept):
    runs = (Verification("cpu", "2.13.0", verdict, "", reproduced=verdict == "fail") for verdict in verdicts)
    monkeypatch.setattr("compilewatch.verify.verify", lambda bug, settings: [next(runs)])
    text = report("Also:\n".join(fenced(SCRIPT.replace("flip", name)) for name in ("flip", "roll", "sort")))
    result = run("-", "--verify", "--upstream", "7", "--catalog", "bugs", "--json", input=text)
    first = json.loads(result.stdout)
    assert [row["id"] for row in [first, *first["further_examples"]]] == kept
    assert {path.stem for path in (tmp_path / "bugs").iterdir()} == set(kept)
    assert result.stderr.count("note: Left out pt7") == 3 - len(kept)
