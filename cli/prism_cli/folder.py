"""The folder of a local run: whose it is, and that one run at a time has it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from prism_core import zones
from prism_core.errors import InputError
from prism_core.store.folder import FolderStore

MARKER, LOCK = "prism-store", ".lock"


@contextmanager
def exclusive(root: Path) -> Iterator[FolderStore]:
    """The operating system drops the lock when its holder dies, so a killed run leaves none."""
    store, marker = FolderStore(root), root / MARKER
    taken = [name for name in (*zones.ALL, store.scratch.name) if (root / name).exists()]
    if taken and not marker.exists():
        raise InputError(f"{root / taken[0]} was not made by PRISM, which would write there; choose another --out")
    try:
        root.mkdir(parents=True, exist_ok=True)
        marker.touch()
        lock = FileLock(root / LOCK).acquire(timeout=1)
    except Timeout:
        raise InputError(f"{root} is in use by another prism run; wait for it, or choose another --out") from None
    except OSError as error:
        raise InputError(f"{root}: {error.strerror}; choose another --out") from None
    with lock:
        shutil.rmtree(store.scratch, ignore_errors=True)
        try:
            yield store
        finally:
            shutil.rmtree(store.scratch, ignore_errors=True)
