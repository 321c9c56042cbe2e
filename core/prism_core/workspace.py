"""A step at work: verified inputs come into a scratch folder, and outputs leave it with a manifest."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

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
        self._checkpoint = f"{step.folder}{CHECKPOINT}state.zip"

    def fetch(self, role: str, *names: str) -> Path:
        """A folder that holds one input's files, or those named, and nothing else, each checked against its digest."""
        read, folder = self.step.reads[role], self.scratch / "in" / role
        for name, expected in (read.only(*names) if names else read).files.items():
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

    def consult(self) -> Iterator[Path]:
        """In turn, each file under the prefix that the step consults. A file's name is its digest."""
        path = self.scratch / "consulted"
        for key in self._store.keys(self.step.consults) if self.step.consults else ():
            self._store.download(key, path)
            if file_digest(path) != Path(key).stem:
                raise Breach(f"{key} is refused: it was changed or put there by hand; delete it")
            yield path

    def output(self, name: str = "", export: str | None = None) -> Path:
        """Where to write an output, in the step's own folder or in one of its exports."""
        folder = self.scratch / "out" / (self.step.exports[export] if export else self.step.folder)
        ((folder / name).parent if name else folder).mkdir(parents=True, exist_ok=True)
        return folder / name

    def save_checkpoint(self, folder: Path) -> None:
        """One file, so that it is replaced atomically. A zip checks its own content as it is read."""
        archive = self.scratch / "checkpoint.zip"
        with ZipFile(archive, "w") as zipped:
            zipped.comment = self.step.folder.encode()
            for path in folder.iterdir():
                zipped.write(path, path.name)
        self._store.upload(self._checkpoint, archive)
        archive.unlink()

    def restore_checkpoint(self) -> Path | None:
        archive, folder = self.scratch / "checkpoint.zip", self.scratch / "restored"
        # Listed first, since S3 may refuse scoped credentials a missing key, and not say that it is missing.
        if self._checkpoint not in self._store.keys(self.step.folder + CHECKPOINT):
            return None
        self._store.download(self._checkpoint, archive)
        try:
            with ZipFile(archive) as zipped:
                if zipped.comment != self.step.folder.encode():
                    raise Breach(f"{self._checkpoint} is refused: it was copied from another step; delete it")
                zipped.extractall(folder)
        except BadZipFile:
            raise Breach(f"{self._checkpoint} is damaged; delete it to start that step again") from None
        archive.unlink()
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
