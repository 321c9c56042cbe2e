"""A step's reads and writes as an STS session policy. The store enforces it, whatever the pod's code does."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from prism_core import zones
from prism_core.errors import Breach, InputError
from prism_core.steps import Artifact, Step, may_read
from prism_operator.settings import StoreSettings

MAX_BYTES = 2048  # the most that STS takes
# Files are named one by one if that fits. If not, whatever has more than this many becomes a pattern.
MOST_NAMED = (64, 8, 2, 1)
WILD = set("*?$")
_PUT = ["s3:PutObject", "s3:AbortMultipartUpload"]


class Access(NamedTuple):
    reads: Mapping[str, Artifact] = {}
    folder: str | None = None
    """It may read, write, list and delete here."""
    exports: Sequence[str] = ()
    """It may write here, and not read."""
    source: str | None = None
    consults: str | None = None
    """It may list and read here."""


def access_of(step: Step) -> Access:
    """A step's reads come from manifests that pods wrote, so they are checked before they become rights."""
    for key in (*step.inputs, *(step.writes if step.pool else ())):
        if not may_read(step.kind, step.pool, key) or WILD & set(key) or ".." in key.split("/"):
            raise Breach(f"{key} is outside the scope of the {step.title}")
    source = step.source if step.source and step.source.startswith("s3://") else None
    return Access(step.reads, step.folder, list(step.exports.values()), source, step.consults)


def refuse_source(uri: str, store: StoreSettings) -> str | None:
    """Whoever writes a manifest chooses its sources. One inside the store could carry a pool's files to another."""
    path = uri.removeprefix("s3://").rstrip("/") + "/"
    if WILD & set(path) or {"", ".", ".."} & set(path.split("/")[:-1]):
        return f"{uri} has an empty part, a dot as a part, or one of * ? $; name one folder or file"
    if path.startswith(uploads := store.path(zones.UPLOADS)) and path != uploads:
        return None
    if path.startswith(store.path("")) or store.path("").startswith(path):
        return f"{uri} overlaps PRISM's own store; use `prism upload`, or another prefix"
    if not any(path.startswith(source.removeprefix("s3://").rstrip("/") + "/") for source in store.sources):
        return f"{uri} is not under any of the chart's store.sources; add it there, or use `prism upload`"
    return None


def session_policy(access: Access, store: StoreSettings) -> str:
    for most in MOST_NAMED:
        document = {"Version": "2012-10-17", "Statement": list(_statements(access, store, most))}
        if len(text := json.dumps(document, separators=(",", ":"))) <= MAX_BYTES:
            return text
    raise InputError(
        f"a step's policy is over STS's {MAX_BYTES} characters; shorten store.uri, the names or the source"
    )


def _one_pattern(paths: Sequence[str], most: int) -> Sequence[str]:
    """One file or folder of each pool, with a star for each part in which they differ."""
    if len(paths) <= most:
        return paths
    columns = zip(*(path.split("/") for path in paths), strict=True)
    return ["/".join(column[0] if len(set(column)) == 1 else "*" for column in columns)]


def _readable(reads: Mapping[str, Artifact], most: int) -> tuple[list[str], list[str]]:
    """What to allow, and what to deny again."""
    families, denied = defaultdict[str, list[str]](list), []
    for role, read in reads.items():
        family = families[role.partition("-")[0]]
        if len(read.files) > most:
            family.append(f"{read.folder}*")
            denied += [read.folder + name for name in read.withheld]
        else:
            family += [read.folder + name for name in read.files]
    return [path for paths in families.values() for path in _one_pattern(paths, most)], denied


def _statements(access: Access, store: StoreSettings, most: int) -> Iterator[dict[str, Any]]:
    s3 = f"arn:{store.step_role_arn.split(':')[1] if store.step_role_arn else 'aws'}:s3:::"

    def on(effect: str, actions: list[str], paths: Sequence[str]) -> Iterator[dict[str, Any]]:
        if paths:
            yield {"Effect": effect, "Action": actions, "Resource": [s3 + path for path in paths]}

    def listing(actions: list[str], path: str) -> Iterator[dict[str, Any]]:
        bucket, _, prefix = path.partition("/")
        for statement in on("Allow", actions, [bucket]):
            yield statement | {"Condition": {"StringLike": {"s3:prefix": [f"{prefix}*"]}}}

    allowed, denied = ([store.path(key) for key in keys] for keys in _readable(access.reads, most))
    if access.source:
        source = access.source.removeprefix("s3://").rstrip("/")
        allowed += [source, f"{source}/*"]
        yield from listing(["s3:ListBucket"], f"{source}/")
    if access.consults:
        allowed.append(f"{store.path(access.consults)}*")
        yield from listing(["s3:ListBucket"], store.path(access.consults))
    yield from on("Allow", ["s3:GetObject"], allowed)
    yield from on("Deny", ["s3:GetObject"], denied)
    yield from on("Allow", _PUT, [f"{store.path(folder)}*" for folder in _one_pattern(access.exports, most)])
    if access.folder:
        own = store.path(access.folder)
        yield from on("Allow", ["s3:GetObject", *_PUT, "s3:DeleteObject", "s3:DeleteObjectVersion"], [f"{own}*"])
        yield from listing(["s3:ListBucket", "s3:ListBucketVersions"], own)
    if store.deny_admin_api:  # or a step could ask MinIO for an access key that never expires
        yield from on("Deny", ["admin:*"], ["*"])
    else:  # the step role names the keys, for the store and for the sources
        yield {"Effect": "Allow", "Action": ["kms:Decrypt", "kms:GenerateDataKey"], "Resource": ["*"]}
