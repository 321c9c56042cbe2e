"""The store on S3. Endpoint and credentials come from the usual AWS settings."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from prism_core.errors import Fault
from prism_core.store.interface import Store

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ObjectIdentifierTypeDef

MAX_DELETED = 1000  # in one request


def _named(items: Iterable[Mapping[str, Any]]) -> "list[ObjectIdentifierTypeDef]":
    return [{"Key": item["Key"], "VersionId": item["VersionId"]} for item in items]


class S3Store(Store):
    def __init__(self, uri: str, client: "S3Client | None" = None) -> None:
        self.bucket, _, root = uri.removeprefix("s3://").strip("/").partition("/")
        self.root = f"{root}/" if root else ""
        self.client = client or boto3.client("s3", config=Config(retries={"mode": "standard"}, connect_timeout=10))
        key = os.environ.get("PRISM_KMS_KEY")
        self._encryption: dict[str, Any] = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key} if key else {}

    def keys(self, prefix: str) -> list[str]:
        with self._explained(prefix):
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.root + prefix)
            found = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return sorted(key.removeprefix(self.root) for key in found if not key.endswith("/"))

    def get(self, key: str, target: BinaryIO) -> None:
        with self._explained(key):
            self.client.download_fileobj(self.bucket, self.root + key, target)

    def put(self, key: str, source: BinaryIO) -> None:
        with self._explained(key):
            self.client.upload_fileobj(source, self.bucket, self.root + key, dict(self._encryption))

    def read(self, key: str) -> bytes:
        with self._explained(key):  # one request, where `get` starts threads and makes two
            return self.client.get_object(Bucket=self.bucket, Key=self.root + key)["Body"].read()

    def delete(self, prefix: str) -> None:
        with self._explained(prefix):
            # Always the first page: a marker is of no use once the version that it names is gone.
            while versions := self._versions(prefix):
                self._delete(versions)

    def old_versions(self, prefix: str) -> Iterator[tuple[str, Callable[[], bytes]]]:
        def read(key: str, version: str) -> bytes:
            with self._explained(key):
                return self.client.get_object(Bucket=self.bucket, Key=self.root + key, VersionId=version)["Body"].read()

        for version in self._history(prefix)[0]:
            key = version["Key"].removeprefix(self.root)
            yield key, partial(read, key, version["VersionId"])

    def delete_old_versions(self, prefix: str) -> None:
        # Markers last: without its marker, a deleted file's newest version would be the file again.
        for versions in self._history(prefix):
            for start in range(0, len(versions), MAX_DELETED):
                with self._explained(prefix):
                    self._delete(versions[start : start + MAX_DELETED])

    def _history(self, prefix: str) -> "tuple[list[ObjectIdentifierTypeDef], list[ObjectIdentifierTypeDef]]":
        """The versions that are not current, and the markers of deletions."""
        with self._explained(prefix):
            paginator = self.client.get_paginator("list_object_versions")
            pages = list(paginator.paginate(Bucket=self.bucket, Prefix=self.root + prefix))
        old = [item for page in pages for item in page.get("Versions", []) if not item["IsLatest"]]
        return _named(old), _named(item for page in pages for item in page.get("DeleteMarkers", []))

    def _delete(self, versions: "list[ObjectIdentifierTypeDef]") -> None:
        answer = self.client.delete_objects(Bucket=self.bucket, Delete={"Objects": versions})
        if errors := answer.get("Errors"):
            raise Fault(f"s3://{self.bucket}/{errors[0]['Key']} was not deleted: {errors[0]['Message']}")

    def _versions(self, prefix: str) -> "list[ObjectIdentifierTypeDef]":
        page = self.client.list_object_versions(Bucket=self.bucket, Prefix=self.root + prefix)
        items = _named((*page.get("Versions", []), *page.get("DeleteMarkers", [])))
        return [item for item in items if prefix[-1:] in ("", "/") or item["Key"] == self.root + prefix]

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            uri = f"s3://{self.bucket}/{self.root}{key}"
            if isinstance(error, ClientError) and error.response["Error"]["Code"] in ("404", "NoSuchKey"):
                raise FileNotFoundError(uri) from None
            raise Fault(f"{uri}: {error}") from None
