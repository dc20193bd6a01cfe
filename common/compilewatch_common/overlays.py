"""What an `Overlay` may hold, and how its files are encoded."""

import base64
import re
import zlib

MAX_OVERLAY_BYTES = 64 * 10**6
"""Of all its files together, uncompressed."""

_PATH = re.compile(r"(torch|torchgen|functorch)(/[\w+@-][\w.+@-]{0,199})+", re.ASCII)


def is_overlay_path(path: str) -> bool:
    """Say whether a path lies inside torch's own packages. No part may start with a dot."""
    return bool(_PATH.fullmatch(path))


def pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def unpack(files: dict[str, str | None]) -> dict[str, bytes | None]:
    """Decode an overlay's files, raising `ValueError` for anything that it may not hold."""
    contents: dict[str, bytes | None] = dict.fromkeys(files)
    room = MAX_OVERLAY_BYTES
    for path, packed in files.items():
        if not is_overlay_path(path):
            raise ValueError(f"{path[:200]!a} is not a path inside torch")
        if packed is None:
            continue
        stream = zlib.decompressobj()
        try:
            contents[path] = content = stream.decompress(base64.b64decode(packed, validate=True), room + 1)
        except (ValueError, zlib.error) as error:
            raise ValueError(f"{path} is damaged") from error
        if (room := room - len(content)) < 0:
            raise ValueError(f"its files pass the limit of {MAX_OVERLAY_BYTES:,} bytes")
        if not stream.eof:
            raise ValueError(f"{path} is cut short")
    return contents
