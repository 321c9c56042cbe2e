"""Checks a store against its manifests: digests, lineage, and that nothing crossed a pool."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from prism_core import zones
from prism_core.errors import Breach
from prism_core.manifests import MANIFEST, Manifest, check_place, file_digest, manifest_keys, read_manifest
from prism_core.retention import EXPIRED
from prism_core.steps import VOTING, may_read
from prism_core.store import Store

# What is made from a pool's patients, and so is never the same in two pools. Config files may be.
PRIVATE = (".safetensors", ".parquet", ".zip")
STEP_FOLDER = re.compile(rf"{zones.POOLS}[^/]+/[^/]+/\d+/[a-z]+/[0-9a-f]{{16}}/")


@dataclass
class Audit:
    manifests: dict[str, Manifest] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    breaches: list[str] = field(default_factory=list)


def audit(store: Store, scratch: Path) -> Audit:
    found = Audit()
    keys = [key for zone in zones.ALL for key in store.keys(zone)]
    for key in keys:
        store.download(key, scratch / "file")
        found.digests[key] = file_digest(scratch / "file")
    for key in manifest_keys(keys):
        try:
            manifest = read_manifest(store, key)
            check_place(manifest, key)
            found.manifests[key.removesuffix(MANIFEST)] = manifest
        except Breach as breach:
            found.breaches.append(str(breach))
    recorded = {
        key.replace(manifest.folder, folder, 1): sha
        for folder, manifest in found.manifests.items()
        for key, sha in manifest.outputs.items()
    }
    recorded |= {key: Path(key).stem for key in keys if key.startswith(zones.SUGGESTED)}
    expired = {item for key in keys if key.startswith(EXPIRED) for item in read_manifest(store, key).outputs.items()}
    found.breaches += [
        *_changed_files(found, recorded),
        *_broken_lineage(found, expired | set(recorded.items())),
        *_stray_files(found, recorded),
        *_shared_files(found),
    ]
    return found


def _changed_files(found: Audit, recorded: dict[str, str]) -> Iterator[str]:
    for key, sha in recorded.items():
        if key not in found.digests:
            if not key.startswith(zones.RESULTS):  # people may take results away
                yield f"{key} is missing"
        elif found.digests[key] != sha:
            yield f"{key} is not the file that its manifest records"


def _broken_lineage(found: Audit, made: set[tuple[str, str]]) -> Iterator[str]:
    for folder, manifest in found.manifests.items():
        if manifest.kind not in VOTING and manifest.pool != zones.pool_of(folder):
            yield f"{folder} holds work of pool {manifest.pool}"
        for key, sha in manifest.inputs.items():
            if not may_read(manifest.kind, manifest.pool, key):
                yield f"{folder} was made from {key}, which is outside its pool"
            elif (key, sha) not in made and not key.startswith((*zones.TRANSIENT, zones.EXCLUSIONS)):
                yield f"{folder} was made from a {key} that no manifest records"


def _stray_files(found: Audit, recorded: dict[str, str]) -> Iterator[str]:
    """Only a step that has not finished may have files in a pool that no manifest records."""
    finished = {key.rpartition("/")[0] + "/" for key in recorded}
    for key in found.digests:
        if key.startswith(zones.POOLS) and key not in recorded and not key.endswith(f"/{MANIFEST}"):
            step = STEP_FOLDER.match(key)
            if step is None or step[0] in finished:
                yield f"{key} is in no manifest"


def _shared_files(found: Audit) -> Iterator[str]:
    copies = defaultdict(list)
    for key, sha in found.digests.items():
        if key.startswith(zones.POOLS) and key.endswith(PRIVATE):
            copies[sha].append(key)
    for keys in copies.values():
        # Two Ensembles on the same claims have the same rows, so only pools of one partition are compared.
        pools = {pool for key in keys if (pool := zones.pool_of(key))}
        if len({pool.rpartition("/")[0] for pool in pools}) < len(pools):
            yield f"one file is in several pools: {', '.join(keys)}"
