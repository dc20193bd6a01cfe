"""What an `Overlay` may hold, where the wheel ships a file of the repository, and how files are encoded."""

import base64
import re
import zlib

MAX_OVERLAY_BYTES = 64 * 10**6
"""Of all its files together, uncompressed."""

_PATH = re.compile(r"(torch|torchgen|functorch)(/[\w+@-][\w.+@-]{0,199})+", re.ASCII)
_IN_PLACE = re.compile(
    r"torch/(?!csrc/|lib/).+\.(py|jinja|json|yaml)|torch/_inductor/.+\.(h|cpp|cu|cuh|ld)|"
    r"torch/csrc/inductor/aoti_runtime/model\.h|torchgen/.+\.py|"
    r"functorch/(__init__|(_src|compile|dim|einops|experimental)/.+)\.py"
)
_HEADER = re.compile(
    r"(?:aten/src/(?=ATen/(?!templates/|test/))|(?=c10/|torch/(?:csrc/|headeronly/|[^/]+$)))(.+\.(?:h|hpp|cuh))"
)
_INERT = re.compile(r"(test|docs|benchmarks)/.+|.+\.(md|rst|pyi)")


def is_overlay_path(path: str) -> bool:
    """Say whether a path lies inside torch's own packages. No part may start with a dot."""
    return bool(_PATH.fullmatch(path))


def in_wheel(path: str) -> list[str]:
    """List where in site-packages torch reads this file at run time. Nowhere if only a C++ build uses it."""
    places = [path] if _IN_PLACE.fullmatch(path) else []
    if header := _HEADER.fullmatch(path):
        places.append(f"torch/include/{header[1]}")
    return list(filter(is_overlay_path, places))


def is_native(path: str) -> bool:
    """Say whether a file may alter the binaries or dependencies. Headers and torchgen do, though shipped."""
    is_only_read = in_wheel(path) == [path] and not path.startswith("torchgen/")
    return not (is_only_read or _INERT.fullmatch(path))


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
