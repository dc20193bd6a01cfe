import io
import json
import logging
from datetime import datetime, timedelta

import pytest

from compilewatch import logs
from compilewatch_common.settings import load_settings

log = logging.getLogger("compilewatch_server.anything")
SECRETS = {
    "database": "postgresql://me:p@ssw0rd@db/name",
    "github": {"token": 'ghp_with"a\\quote'},
    "fleet": {"token": "a-token-of-sixteen"},
}


@pytest.fixture
def written(monkeypatch):
    def configure(**operations):
        stream = io.StringIO()
        monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(stream)])
        logs.configure(load_settings(**SECRETS, operations=operations))
        return stream

    yield configure
    logging.captureWarnings(False)
    for package in logs._PACKAGES:
        logging.getLogger(package).setLevel(logging.NOTSET)


def test_json_is_one_object_a_line_even_for_a_traceback(written):
    stream = written(log_format="json")
    log.debug("too fine")
    log.info("Ran %d\n\x1b[2J\ud800", 3, extra={"bug": "pt1", "count": 3})
    try:
        raise ValueError("the cause")
    except ValueError:
        log.exception("Failed")
    first, second = map(json.loads, stream.getvalue().splitlines())
    assert datetime.fromisoformat(first.pop("time")).utcoffset() == timedelta(0)
    place = {"level": "INFO", "logger": log.name, "thread": "MainThread"}
    assert first == place | {"message": "Ran 3\n\x1b[2J\ud800", "bug": "pt1", "count": 3}
    assert second["exception"].endswith("ValueError: the cause")
    assert stream.getvalue().isascii() and "\x1b" not in stream.getvalue()


def test_text_holds_nothing_that_a_terminal_would_act_on(written):
    stream = written(log_level="debug")
    log.debug("title \x1b[2J")
    logging.getLogger("httpx").info("POST https://hooks.invalid/secret")
    assert stream.getvalue()[9:] == "title \ufffd[2J\n"


@pytest.mark.parametrize("style", ["text", "json"])
@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (SECRETS["database"], "ssw0rd"),
        (SECRETS["github"]["token"], "quote"),
        (SECRETS["fleet"]["token"], "sixteen"),
        ("https://user:p@ss-word@index.invalid/simple", "word"),
        (f"Bearer cw_{'Zz-_' * 11}", "Zz"),
        ("whsec_c2VjcmV0+/==", "c2Vj"),
    ],
)
def test_no_secret_is_written(written, style, text, secret):
    stream = written(log_format=style)
    log.error("before %s after", text, exc_info=OSError(text), extra={"detail": [text.partition('"')[0]]})
    assert secret not in stream.getvalue()
    assert "before" in stream.getvalue() and "after" in stream.getvalue()
