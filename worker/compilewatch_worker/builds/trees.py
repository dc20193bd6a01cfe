"""The files around a test: which a run may read, and how they appear in its working folder."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from compilewatch_worker.system.readable import is_open, open_parts


@dataclass(frozen=True)
class Tree:
    root: Path
    entries: tuple[Path, ...]
    """The files and folders that belong to it, as paths from the root. Dotfiles inside them do not."""
    closed: tuple[Path, ...] = ()
    """Nor do these, wherever they lie in it."""

    @classmethod
    def whole(cls, root: Path) -> "Tree":
        return cls(root, tuple(Path(child.name) for child in root.iterdir()))

    @cached_property
    def targets(self) -> dict[Path, Path]:
        """Where each entry really lies. A link that leaves the tree is left out."""
        found = {entry: target_inside(self.root, self.root / entry) for entry in self.entries}
        return {entry: target for entry, target in found.items() if target and target not in self.closed}

    @cached_property
    def readable(self) -> list[Path]:
        return [part for target in self.targets.values() for part in open_parts(target, self.closed)]

    def link_into(self, folder: Path, own: Path) -> None:
        """Link each entry into a folder, except the file `own`, whose parent folders are made real."""
        waiting = list(self.targets)
        while waiting:
            entry = waiting.pop()
            if entry in own.parents:
                waiting += [entry / child.name for child in (self.root / entry).iterdir()]
            elif entry != own and not (folder / entry).exists():  # noqa: SIM102
                if target := target_inside(self.root, self.root / entry):
                    (folder / entry).parent.mkdir(parents=True, exist_ok=True)
                    (folder / entry).symlink_to(target)


def target_inside(root: Path, path: Path) -> Path | None:
    """Follow a path's links. Return None if they lead out of `root`, or to something hidden in it."""
    root, target = root.resolve(), Path(os.path.realpath(path))
    steps = (step for step in (target, *target.parents) if root in step.parents)
    return target if root in target.parents and all(map(is_open, steps)) else None
