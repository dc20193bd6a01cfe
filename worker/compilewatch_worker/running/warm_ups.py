"""Chooses how a build is warmed up: in which view of it, and with which kept cache."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from compilewatch_common.settings import Settings
from compilewatch_common.targets import Overlay, PatchOverlay
from compilewatch_common.vocabulary import Device
from compilewatch_worker.builds import views
from compilewatch_worker.builds.fingerprint import fingerprint
from compilewatch_worker.builds.kernel_store import WARM_UP, KernelStore
from compilewatch_worker.builds.store import Installed, Store
from compilewatch_worker.running.warm import WarmProcess, WarmUp, warmed, warmed_in_cells
from compilewatch_worker.system.confinement import base_variables
from compilewatch_worker.system.machine import Machine


@dataclass(frozen=True)
class WarmUps:
    """What all of one worker's warm-ups have in common."""

    store: Store
    kernels: KernelStore
    machine: Machine
    scratch: Path
    variables: dict[str, str]
    are_kept: bool
    """Whether what they find under those variables may reach other workers."""

    @contextlib.contextmanager
    def warmed(
        self,
        installed: Installed,
        packages: Path | None,
        device: Device,
        overlay: Overlay | None,
        settings: Settings,
    ) -> Iterator[WarmProcess]:
        """Lay the overlay over a build, if there is one, and start the warm process.

        `packages` is the folder that holds torch, if the environment is someone else's.
        """
        # A precompiled header serves only the very compiler that made it, down to its patch level.
        name = f"{device}-{hashlib.sha256(repr(self.machine).encode()).hexdigest()[:12]}"
        kernels = self.kernels.of(WARM_UP, reuses=True, adds=self.are_kept)
        warm_up = WarmUp(installed.python, device, self.machine, self.variables, kernels)
        with contextlib.ExitStack() as held:
            if not self.are_kept or (packages and overlay):
                caches = Path(tempfile.mkdtemp(dir=self.scratch))
            elif packages:
                variables = base_variables(installed.python, device) | self.variables
                key = fingerprint(installed.python, packages, variables)
                caches = held.enter_context(self.store.warm_up_folder(key))
            else:
                caches = installed.folder / "warm"
            if isinstance(overlay, PatchOverlay) and not (packages or (caches / name).exists()):
                # No confined import can write bytecode, and without it each would take many times as long.
                with warmed(warm_up, caches / name):
                    pass
            if overlay:
                view = held.enter_context(views.overlaid(installed, overlay, packages))
                caches = view.caches or caches
                warm_up = replace(warm_up, python=view.python, variables=view.with_path(self.variables))
            if isinstance(overlay, PatchOverlay):
                yield held.enter_context(warmed_in_cells(warm_up, self.scratch, settings))
            else:
                yield held.enter_context(warmed(warm_up, caches / name))
