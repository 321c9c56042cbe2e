from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO


class Store(ABC):
    """Files under keys. A write is atomic: a reader sees the whole file or none of it."""

    @abstractmethod
    def keys(self, prefix: str) -> list[str]:
        """Every key under a prefix, which is empty or ends in a slash, sorted."""

    @abstractmethod
    def get(self, key: str, target: BinaryIO) -> None:
        """Raises FileNotFoundError if there is no such key."""

    @abstractmethod
    def put(self, key: str, source: BinaryIO) -> None: ...

    @abstractmethod
    def delete(self, prefix: str) -> None:
        """Remove one key, or everything under a prefix, old versions included."""

    def old_versions(self, prefix: str) -> Iterator[tuple[str, Callable[[], bytes]]]:
        """What was overwritten or deleted and is still kept: each version's key, and how to read it."""
        return iter(())

    def delete_old_versions(self, prefix: str) -> None:  # noqa: B027 (a folder keeps none)
        """Leave only what `keys` lists."""

    def read(self, key: str) -> bytes:
        self.get(key, buffer := BytesIO())
        return buffer.getvalue()

    def write(self, key: str, data: bytes) -> None:
        self.put(key, BytesIO(data))

    def download(self, key: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as target:
            self.get(key, target)

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as source:
            self.put(key, source)
