"""Reading the text and TOML files that people write."""

import codecs
import contextlib
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from compilewatch_common.errors import BadFile


def decode(data: bytes, source: object) -> str:
    """Decode UTF-16 that has its byte-order mark, UTF-8 or else Windows-1252, with Unix line ends."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if is_wide else ["utf-8-sig", "cp1252"]:
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    raise BadFile(source, None, "this is binary data, not text in a known encoding; save it as UTF-8")


def read_text(path: Path, limit: int) -> str:
    """Read the text of a file of at most `limit` bytes."""
    return decode(read_bytes(path, limit), path)


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadFile(path, None, error.strerror or str(error)) from error
    if len(data) > limit:
        raise BadFile(path, None, f"larger than the limit of {limit:,} bytes")
    return data


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at line (\d+), column \d+\)", str(error))
        line = int(place[1]) if place else text.rstrip().count("\n") + 1
        raise BadFile(source, line, f"invalid TOML: {str(error).split(' (at ')[0]}") from error
    except RecursionError as error:
        raise BadFile(source, None, "invalid TOML: nested too deeply") from error


def invalid_key(error: ValidationError, text: str, source: object) -> BadFile:
    """Turn the first complaint about a TOML document into an error at the line of its key."""
    problem = error.errors()[0]
    cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
    key = ".".join(str(part) for part in problem["loc"])
    cause = cause.removeprefix("Value error, ")
    # A missing key is looked for in vain, and may be found in a later table.
    place = problem["loc"][:-1] if problem["type"] == "missing" else problem["loc"]
    return BadFile(source, _line_of(text, place), f"{key}: {cause}" if key else cause)


def _line_of(text: str, location: tuple[int | str, ...]) -> int | None:
    found = None
    for part, following in zip(location, (*location[1:], None), strict=False):
        if isinstance(part, int):
            continue
        pattern = re.compile(rf"^[ \t]*(\[+[\w. ]*?)?\"?{re.escape(part)}\"?[ \t]*[=\].]", re.MULTILINE)
        matches = list(pattern.finditer(text, found or 0))
        if matches:
            is_table = isinstance(following, int) and "[[" in matches[0][0] and following < len(matches)
            found = matches[following if is_table and isinstance(following, int) else 0].start()
    return None if found is None else text.count("\n", 0, found) + 1
