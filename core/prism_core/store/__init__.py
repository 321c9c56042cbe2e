"""One interface to a folder or an S3 prefix."""

from pathlib import Path

from prism_core.errors import InputError
from prism_core.store.folder import FolderStore
from prism_core.store.interface import Store

__all__ = ["Store", "open_store"]


def open_store(location: str) -> Store:
    if location.startswith("s3://"):
        from prism_core.store.s3 import S3Store  # boto3 is slow to import

        return S3Store(location)
    if "://" in location:
        raise InputError(f"{location}: only folders and s3:// are supported")
    return FolderStore(Path(location))
