from typing import BinaryIO

from prism_core.errors import Breach
from prism_core.steps import Step, may_read
from prism_core.store.interface import Store


class ScopedStore(Store):
    """The store as one step sees it: the files that it reads, the prefixes that it writes, and no more."""

    def __init__(self, store: Store, step: Step) -> None:
        self._store, self._step = store, step
        self._reads, self._writes = set(step.inputs), tuple(step.writes)
        self._listable = (*self._writes, step.consults) if step.consults and not step.pool else self._writes
        for key in (*self._reads, *(self._writes if step.pool else ())):
            self._require(may_read(step.kind, step.pool, key), key)

    def keys(self, prefix: str) -> list[str]:
        self._require(prefix.startswith(self._listable), prefix)
        return self._store.keys(prefix)

    def get(self, key: str, target: BinaryIO) -> None:
        self._require(key in self._reads or key.startswith(self._listable), key)
        self._store.get(key, target)

    def put(self, key: str, source: BinaryIO) -> None:
        self._require(key.startswith(self._writes), key)
        self._store.put(key, source)

    def delete(self, prefix: str) -> None:
        self._require(prefix.startswith(self._writes), prefix)
        self._store.delete(prefix)

    def _require(self, allowed: bool, key: str) -> None:
        if not allowed or ".." in key.split("/"):
            raise Breach(f"{key} is outside the scope of the {self._step.title}")
