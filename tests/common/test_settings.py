import pytest

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import load_settings


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "c.toml").write_text(text)
        return tmp_path / "c.toml"

    return write


def test_defaults_have_cuda_channels_only_with_a_gpu():
    settings = load_settings()
    assert [channel.name for channel in settings.channels(has_gpu=False)] == ["nightly-cpu", "release-cpu"]
    assert [channel.device for channel in settings.channels(has_gpu=True)] == ["cpu", "cuda", "cpu", "cuda"]
    assert settings.disk_budget == 20 * 10**9


def test_flags_outrank_variables_which_outrank_the_file(config, monkeypatch):
    path = config('port = 1\njobs = 1\ntimeout = 1\n[github]\nsearch = "is:open"\n')
    for name, value in {"PORT": "2", "JOBS": "2", "GITHUB__TOKEN": "secret"}.items():
        monkeypatch.setenv(f"COMPILEWATCH_{name}", value)
    settings = load_settings(path, port=3)
    assert (settings.port, settings.jobs, settings.timeout) == (3, 2, 1)
    assert (settings.github.search, settings.github.token.get_secret_value()) == ("is:open", "secret")


def test_paths_are_relative_to_the_file(config, tmp_path):
    (tmp_path / "bugs").mkdir()
    settings = load_settings(
        config('\ufeffcatalog = ["./bugs"]\r\n[[channel]]\r\nname = "n"\r\nindex = "wheels"\r\n')
    )
    assert (settings.catalog_folders, settings.channel[0].index) == (
        [tmp_path / "bugs"],
        str(tmp_path / "wheels"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("port = 1\nprot = 2\n", "c.toml:2: prot: unknown key"),
        ("\nport = \n", "c.toml:2: invalid TOML"),
        ('\n\ndisk_budget = "plenty"\n', "c.toml:3: disk_budget: write a size like"),
        ('catalog = ["absent"]\n', "absent is not a folder"),
        ('[[channel]]\nname = "mine"\n', "c.toml:1: channel.0: index is required"),
        (
            '[[channel]]\nname = "release-cpu"\nbackfill = 1\n'
            '[[channel]]\nname = "nightly-cpu"\nbackfill = 0\n',
            "c.toml:6: channel.1.backfill",
        ),
        ('[[channel]]\nname = "release-cpu"\n[[channel]]\nname = "release-cpu"\n', "two channels are named"),
        ('[[channel]]\nbackfill = 1\n[[channel]]\nname = "release-cpu"\n', "c.toml:1: channel.0.name: Field"),
    ],
)
def test_a_fault_is_named_with_its_line(config, text, message):
    with pytest.raises(CompilewatchError) as caught:
        load_settings(config(text))
    assert message in str(caught.value)


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("COMPILEWATCH_PORT", "eighty")
    with pytest.raises(CompilewatchError, match="COMPILEWATCH_PORT"):
        load_settings()


@pytest.mark.parametrize("size", ["1,5 GB", "20 000 MB", "2 GB each"])
def test_a_size_is_read_whole_or_refused(size):
    assert load_settings(disk_budget=" 1.5GB ").disk_budget == 1_500_000_000
    with pytest.raises(CompilewatchError, match="write a size like"):
        load_settings(bisection={"archive_budget": size})


@pytest.mark.parametrize("depth", [300, 5000])
@pytest.mark.parametrize("nested", ["[]", ("{index=", "}")])
def test_deep_nesting_gets_a_message(tmp_path, monkeypatch, depth, nested):
    (tmp_path / "config.toml").write_text(f"channel = {nested[0] * depth}1{nested[1] * depth}\n")
    with pytest.raises(CompilewatchError, match=r"config\.toml"):
        load_settings(tmp_path / "config.toml")
    monkeypatch.setenv("COMPILEWATCH_CHANNEL", "[" * depth + "]" * depth)
    with pytest.raises(CompilewatchError, match="COMPILEWATCH_"):
        load_settings()


def test_a_public_url_may_have_a_subfolder():
    assert load_settings(public_url="https://user.example/repo/").site == "https://user.example/repo"
    with pytest.raises(CompilewatchError, match="write an address like"):
        load_settings(public_url="https://user.example/repo?page=1")


def test_a_variable_leaves_the_rest_of_an_inner_table(tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text('[alerts.smtp]\nhost = "mail.example"\nsender = "a@b.example"\n')
    monkeypatch.setenv("COMPILEWATCH_ALERTS__SMTP__PASSWORD", "secret")
    smtp = load_settings(tmp_path / "c.toml").alerts.smtp
    assert (smtp.host, smtp.password.get_secret_value()) == ("mail.example", "secret")
