"""`publish` replaces only what it wrote, and never leaves half a site."""

import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.errors import CompilewatchError
from compilewatch_server.publishing.folder import replacing
from tests.support.factories import write_bug
from tests.support.scenes import stage


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def write(folder, **files):
    with replacing(folder) as draft:
        for name, text in files.items():
            (draft / name).mkdir()
            (draft / name / "index.html").write_text(text)


def test_old_files_go_and_added_ones_stay(tmp_path):
    write(site := tmp_path / "new/site", old="1", both="1")
    (site / ".git/refs").mkdir(parents=True)
    (site / "both/notes.txt").write_text("mine")
    (site / "link").symlink_to(tmp_path)
    for _ in range(2):
        write(site, both="2")
    assert names(site) == [".compilewatch-files.gz", ".git", "both", "link"]
    assert contents(site / "both") == {"index.html": b"2", "notes.txt": b"mine"}
    assert (site / ".git/refs").is_dir() and (site / "link").readlink() == tmp_path
    assert names(site.parent) == ["site"]


def test_an_added_file_is_never_overwritten(tmp_path):
    write(site := tmp_path / "site", first="1")
    (site / "later").mkdir()
    (site / "later/index.html").write_text("mine")
    before = contents(site)
    with pytest.raises(CompilewatchError, match="needs its name"):
        write(site, later="2")
    assert contents(site) == before


def test_a_link_to_a_site_stays_a_link(tmp_path):
    write(tmp_path / "site", page="1")
    (tmp_path / "link").symlink_to("site")
    write(tmp_path / "link", page="2")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "site/page/index.html").read_text() == "2"


def test_two_at_once_do_not_mix(tmp_path):
    with replacing(tmp_path / "site") as draft:
        (draft / "first").touch()
        with pytest.raises(CompilewatchError, match="another `publish`"):
            write(tmp_path / "site", second="2")
    assert (tmp_path / "site/first").exists()


@pytest.mark.parametrize("step", ["shutil.copy2", "folder._exchange", "shutil.rmtree"])
def test_a_kill_at_any_step_leaves_one_whole_site(tmp_path, step):
    write(site := tmp_path / "site", one="old", two="old")
    (site / "CNAME").write_text("mine")
    script = f"""if True:
        import os, pathlib, shutil
        from compilewatch_server.publishing import folder
        with folder.replacing(pathlib.Path("site")) as draft:
            for name in ("one", "two"):
                (draft / name).mkdir()
                (draft / name / "index.html").write_text("new")
            {step} = lambda *_, **__: os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    which = "new" if step == "shutil.rmtree" else "old"
    assert [(site / name).read_text() for name in ("one/index.html", "two/index.html", "CNAME")] == [
        which,
        which,
        "mine",
    ]
    write(site, one="next")
    assert names(tmp_path) == ["site"] and not (site / "two").exists()


@pytest.fixture
def command(service, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / "config.toml").write_text('data = "data"\ncatalog = ["bugs"]\nchannel = []\n')
    write_bug(service, "bug")
    stage(service, "release-cpu", {"bug": "FFF PPP"})
    return lambda *given: CliRunner().invoke(app, ["publish", "--config", "../config.toml", *given])


@pytest.mark.database("sqlite")
def test_the_command_writes_a_site_whose_addresses_stay(command, service, tmp_path):
    def addresses():
        return {name for name in contents(tmp_path / "work/site") if not name.startswith("data/")}

    assert command("site", "--url", "https://team.example/watch/").exit_code == 0
    before = addresses()
    assert {"bugs/bug/index.html", "api/v1/bugs/bug/badge.svg", "feeds/bug/bug.atom", "feed.atom"} <= before
    assert 'href="/watch/static/style.css"' in (tmp_path / "work/site/404.html").read_text()
    assert (
        "https://team.example/watch/api/v1/bugs/bug/badge.svg"
        in (tmp_path / "work/site/bugs/bug/index.html").read_text()
    )
    stage(service, "release-cpu", {"bug": "- - FFF"})
    assert command("site", "--url", "https://team.example/watch").exit_code == 0
    assert (
        before < addresses() and ">failing<" in (tmp_path / "work/site/api/v1/bugs/bug/badge.svg").read_text()
    )


@pytest.mark.database("sqlite")
def test_a_refusal_names_its_cause_and_touches_nothing(command, tmp_path):
    (tmp_path / "work/papers").mkdir()
    (tmp_path / "work/papers/thesis.txt").write_text("mine")
    url = ("--url", "https://team.example")
    refusals = {
        "holds something that `publish` did not write": ("papers", *url),
        "thesis.txt holds something": ("papers/thesis.txt", *url),
        "holds the working folder": (".", *url),
        "which must not be published": ("../data", *url),
        "say with --url": ("site",),
        "--url: write an address like": ("site", "--url", "team.example/watch"),
        "there is no database": ("site", *url, "--data", "../elsewhere"),
    }
    for message, arguments in refusals.items():
        done = command(*arguments)
        assert (done.exit_code, message in done.output) == (2, True), done.output
        assert contents(tmp_path / "work") == {"papers/thesis.txt": b"mine"}
