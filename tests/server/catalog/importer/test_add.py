import json

import pytest
import typer
from typer.testing import CliRunner

from compilewatch.add import add
from compilewatch_common.bugs import load_bug
from tests.server.catalog.importer.samples import SCRIPT, WHOLE


@pytest.fixture
def run(tmp_path, monkeypatch, github):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COMPILEWATCH_GITHUB__API_URL", github.url)
    monkeypatch.setenv("COMPILEWATCH_GITHUB__TOKEN", github.token)
    app = typer.Typer()
    app.command()(add)
    return lambda *arguments, **options: CliRunner().invoke(app, [*arguments, "--data", "data"], **options)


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
