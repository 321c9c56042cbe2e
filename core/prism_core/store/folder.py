import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from prism_core.store.interface import Store


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = root / ".scratch"  # on the same file system, so that renames are atomic

    def keys(self, prefix: str) -> list[str]:
        files = (Path(folder, name) for folder, _, names in os.walk(self.root / prefix) for name in names)
        return sorted(file.relative_to(self.root).as_posix() for file in files)

    def get(self, key: str, target: BinaryIO) -> None:
        with (self.root / key).open("rb") as source:
            shutil.copyfileobj(source, target)

    def put(self, key: str, source: BinaryIO) -> None:
        partial = self._scratch_path()
        with partial.open("wb") as target:
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        partial.replace(self.root / key)

    def delete(self, prefix: str) -> None:
        if (self.root / prefix).is_file():
            (self.root / prefix).unlink()
        # Renamed first, so that a crash never leaves a manifest whose files are gone.
        with suppress(FileNotFoundError):
            shutil.rmtree((self.root / prefix).rename(self._scratch_path()))

    def _scratch_path(self) -> Path:
        self.scratch.mkdir(parents=True, exist_ok=True)
        return self.scratch / uuid.uuid4().hex
