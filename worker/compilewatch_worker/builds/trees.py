"""The files around a test: which a run may read, and how they appear in its working folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Tree:
    root: Path
    entries: tuple[Path, ...]
    """The files and folders that belong to it, as paths from the root."""

    @classmethod
    def whole(cls, root: Path) -> "Tree":
        return cls(root, tuple(Path(child.name) for child in root.iterdir()))

    @property
    def readable(self) -> list[Path]:
        return [(self.root / entry).resolve() for entry in self.entries]

    def link_into(self, folder: Path, own: Path) -> None:
        """Link each entry into a folder, except the file `own`, whose parent folders are made real."""
        waiting = list(self.entries)
        while waiting:
            entry = waiting.pop()
            if entry in own.parents:
                waiting += [entry / child.name for child in (self.root / entry).iterdir()]
            elif entry != own and not (folder / entry).exists():
                (folder / entry).parent.mkdir(parents=True, exist_ok=True)
                (folder / entry).symlink_to((self.root / entry).resolve())
