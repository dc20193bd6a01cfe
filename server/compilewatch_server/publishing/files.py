"""The files of a site that is being written: where each lies, and how much room they take."""

import contextlib
import gzip
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from posixpath import dirname

from compilewatch_common.bugs import ID_PATTERN
from compilewatch_server.web.dependencies import PREFIX

_BLOCK = 4096
"""A disk gives each file and folder a whole number of these."""


def page_file(path: str) -> str:
    return f"{path.rstrip('/')}/index.html"


def answer_file(route: str) -> str:
    return f"{PREFIX}{route}.json"


def data_file(name: str) -> str:
    """Name a file that only the site's own scripts read. Were it `.gz`, some hosts would unpack it."""
    return f"/data/{name}.packed"


def feed_file(filter_name: str, value: str) -> str:
    """Name the feed with one filter. A value that is no plain word gets a checksum, to keep it apart."""
    if not re.fullmatch(ID_PATTERN, value):
        words = re.findall(r"[a-z0-9]+", value.lower()[:60])
        value = "-".join([*words, f"{zlib.crc32(value.encode()):08x}"])
    return f"/feeds/{filter_name}/{value}.atom"


def compress(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=5, mtime=0)


class SiteFiles:
    """A file's name is its address below the site's own, such as `/bugs/pt183370/index.html`."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._sizes: dict[str, int] = {}
        self._folders = {"/"}
        self.size = _BLOCK
        """The room that they take on a disk, in bytes."""

    def __contains__(self, name: str) -> bool:
        return name in self._sizes

    @property
    def names(self) -> list[str]:
        return list(self._sizes)

    def read(self, name: str) -> bytes:
        return Path(self._root + name).read_bytes()

    def write(self, name: str, content: bytes | memoryview) -> None:
        self.write_parts(name, [content])

    def write_parts(self, name: str, parts: Iterable[bytes | memoryview]) -> None:
        if ".." in name.split("/"):
            raise ValueError(f"{name} lies outside the site")
        self._make_folder(dirname(name))
        with open(self._root + name, "wb") as file:  # noqa: PTH123
            file.writelines(parts)
            self._count(name, -(-file.tell() // _BLOCK) * _BLOCK)

    def remove(self, names: Iterable[str]) -> None:
        """Delete files, and the folders that they leave empty."""
        for name in names:
            Path(self._root + name).unlink()
            self.size -= self._sizes.pop(name)
            with contextlib.suppress(OSError):  # It is not empty.
                while (name := dirname(name)) != "/":
                    Path(self._root + name).rmdir()
                    self._folders.remove(name)
                    self.size -= _BLOCK

    def _count(self, name: str, size: int) -> None:
        self.size += size - self._sizes.get(name, 0)
        self._sizes[name] = size

    def _make_folder(self, name: str) -> None:
        if name not in self._folders:
            self._make_folder(dirname(name))
            Path(self._root + name).mkdir()
            self._folders.add(name)
            self.size += _BLOCK
