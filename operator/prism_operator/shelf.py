"""The operator's view of the store: the manifests that the planner asks for, and the progress of running steps."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor

from botocore.exceptions import ClientError
from pydantic import ValidationError

from prism_core import pod, zones
from prism_core.errors import Breach, Fault
from prism_core.manifests import MANIFEST, Manifest, check_place, read_manifest
from prism_core.results import is_whole
from prism_core.store.s3 import S3Store
from prism_operator.listings import Listings
from prism_operator.programs.probe import DECOY_KEY

Found = Manifest | str | None
"""A manifest, why it cannot be used, or nothing."""


class Shelf(Mapping[str, Manifest]):
    """It answers from memory and notes the question. `catch_up` then fetches all that it was not sure of at once."""

    def __init__(self, store: S3Store, threads: Executor, listings: Listings) -> None:
        self.store, self._threads, self.listings = store, threads, listings
        self._found: dict[str, Found] = {}
        self._marks: dict[str, object] = {}
        self._asked: set[str] = set()

    def __getitem__(self, folder: str) -> Manifest:
        self._asked.add(folder)
        if isinstance(found := self._found.get(folder), Manifest):
            return found
        raise KeyError(folder)

    def __iter__(self) -> Iterator[str]:
        return (folder for folder, found in self._found.items() if isinstance(found, Manifest))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @property
    def damaged(self) -> dict[str, str]:
        return {folder: found for folder, found in self._found.items() if isinstance(found, str)}

    def begin(self) -> None:
        self._asked = set()

    def catch_up(self, jobs: Mapping[str, object]) -> bool:
        """Look again wherever a step's Job has come, gone or completed. Returns whether there was news."""
        marks = {folder: jobs.get(folder) for folder in self._asked}
        news = self._fetch([folder for folder, mark in marks.items() if self._marks.get(folder, ...) != mark])
        self._marks |= marks
        return news

    def refresh(self, make_bucket: bool) -> None:
        """Check the store, keep only what is still asked for, and read that again."""
        if make_bucket:
            try:
                self.store.client.create_bucket(Bucket=self.store.bucket)
            except Exception as error:
                if not isinstance(error, ClientError) or "BucketAlready" not in error.response["Error"]["Code"]:
                    raise Fault(f"the embedded store does not answer: {error}") from None
        if DECOY_KEY not in self.store.keys(zones.DECOY):
            self.store.write(DECOY_KEY, b"No pool may read this.\n")
        self._found = {folder: found for folder, found in self._found.items() if folder in self._asked}
        self._marks = {folder: mark for folder, mark in self._marks.items() if folder in self._asked}
        self._fetch(list(self._found))

    def forget(self, prefixes: tuple[str, ...]) -> None:
        self._marks = {folder: mark for folder, mark in self._marks.items() if not folder.startswith(prefixes)}

    def progress(self, folders: Iterable[str]) -> dict[str, pod.Progress]:
        def read(folder: str) -> pod.Progress | None:
            try:
                return pod.Progress.model_validate_json(self.store.read(folder + pod.PROGRESS))
            except (FileNotFoundError, ValidationError):
                return None

        folders = list(folders)
        return {folder: found for folder, found in zip(folders, self._threads.map(read, folders), strict=True) if found}

    def _fetch(self, folders: list[str]) -> bool:
        news = False
        for folder, found in zip(folders, self._threads.map(self._read, folders), strict=True):
            news |= found != self._found.get(folder)
            self._found[folder] = found
        return news

    def _read(self, folder: str) -> Found:
        try:
            manifest = read_manifest(self.store, folder + MANIFEST)
            check_place(manifest, folder + MANIFEST)
        except FileNotFoundError:
            return None
        except Breach as breach:
            return str(breach)
        return manifest if manifest.kind != "tally" or is_whole(self.store, manifest) else None
