"""A step at work: verified inputs come into a scratch folder, and outputs leave it with a manifest."""

import shutil
import tarfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prism_core.errors import Breach
from prism_core.manifests import Manifest, file_digest, write_manifest
from prism_core.steps import RECIPES, Step
from prism_core.store import Store
from prism_core.store.scoped import ScopedStore

CHECKPOINT = "checkpoint/"
Facts = dict[str, Any]
Progress = Callable[[float], None]


class Workspace:
    def __init__(self, step: Step, store: Store, scratch: Path, progress: Progress = lambda share: None) -> None:
        self.step, self.params, self.scratch, self.progress = step, step.params, scratch, progress
        self._store = ScopedStore(store, step)
        self._started = time.monotonic()
        self._checkpoint = f"{step.folder}{CHECKPOINT}state.tar"

    def fetch(self, role: str) -> Path:
        """A folder that holds the files of one input and nothing else, each checked against its digest."""
        read, folder = self.step.reads[role], self.scratch / "in" / role
        for name, expected in read.files.items():
            key = read.folder + name
            try:
                self._store.download(key, folder / name)
            except FileNotFoundError:
                raise Breach(f"{key} is missing; restore it, or delete {read.origin} to redo that step") from None
            if file_digest(folder / name) != expected:
                raise Breach(
                    f"{key} is refused: it is not the file that its manifest records, so it was changed or "
                    f"copied from elsewhere. Run `prism audit`, and delete {read.origin} to redo that step"
                )
        return folder

    def output(self, name: str = "", export: str | None = None) -> Path:
        """Where to write an output, in the step's own folder or in one of its exports."""
        folder = self.scratch / "out" / (self.step.exports[export] if export else self.step.folder)
        ((folder / name).parent if name else folder).mkdir(parents=True, exist_ok=True)
        return folder / name

    def save_checkpoint(self, folder: Path) -> None:
        archive = self.scratch / "checkpoint.tar"
        with tarfile.open(archive, "w", pax_headers={"step": self.step.folder}) as tar:
            tar.add(folder, arcname=".")
        self._store.upload(self._checkpoint, archive)

    def restore_checkpoint(self) -> Path | None:
        archive, folder = self.scratch / "checkpoint.tar", self.scratch / "restored"
        try:
            self._store.download(self._checkpoint, archive)
            with tarfile.open(archive) as tar:
                if tar.pax_headers.get("step") != self.step.folder:
                    raise Breach(f"{self._checkpoint} is refused: it was copied from another step; delete it")
                for member in tar:
                    if source := tar.extractfile(member):
                        folder.mkdir(exist_ok=True)
                        with (folder / Path(member.name).name).open("wb") as target:
                            shutil.copyfileobj(source, target)
        except FileNotFoundError:
            return None
        except tarfile.TarError:
            raise Breach(f"{self._checkpoint} is damaged; delete it to start that step again") from None
        return folder

    def finish(self, facts: Facts) -> Manifest:
        out, outputs = self.scratch / "out", {}
        for path in sorted(path for path in out.rglob("*") if path.is_file()):
            key = path.relative_to(out).as_posix()
            outputs[key] = file_digest(path)
            self._store.upload(key, path)
        self._store.delete(self.step.folder + CHECKPOINT)
        step = self.step
        manifest = Manifest(
            kind=step.kind,
            id=step.id,
            recipe=RECIPES[step.kind],
            pool=step.pool,
            folder=step.folder,
            params=step.params,
            inputs=step.inputs,
            outputs=outputs,
            facts=facts,
            finished=datetime.now(UTC).replace(microsecond=0),
            seconds=round(time.monotonic() - self._started, 1),
        )
        write_manifest(self._store, manifest)
        return manifest
