"""Removing an Ensemble's data from the store on purpose, in a way that leaves the audit true."""

from collections.abc import Collection
from posixpath import dirname

from prism_core import zones
from prism_core.manifests import MANIFEST, Manifest, manifest_keys, read_manifest
from prism_core.store import Store

EXPIRED = f"{zones.INTAKE}expired/"
"""Manifests of removed steps. Models outlive the rows that they learned from, and their lineage is checked here."""


def manifests_in(store: Store, prefix: str) -> list[Manifest]:
    """Not those that were copied in, since removing one would remove the folder that it was copied from."""
    found = {key: read_manifest(store, key) for key in manifest_keys(store.keys(prefix))}
    return [step for key, step in found.items() if key == step.folder + MANIFEST]


def own_steps(store: Store, ensemble: str) -> list[Manifest]:
    """The censuses and partitions of its snapshots."""
    steps = [step for zone in (zones.CENSUSES, zones.PARTITIONS) for step in manifests_in(store, zone)]
    return [step for step in steps if any(key.startswith(f"{zones.SNAPSHOTS}{ensemble}/") for key in step.inputs)]


def expire(store: Store, ensemble: str, step: Manifest) -> None:
    record = f"{EXPIRED}{ensemble}/{step.id}.{step.finished:%Y%m%dT%H%M%SZ}.json"
    store.write(record, store.read(step.folder + MANIFEST))
    for folder in {f"{dirname(key)}/" for key in step.outputs if not key.startswith(step.folder)}:
        store.delete(folder)
    store.delete(step.folder)


def expire_snapshots(store: Store, ensemble: str, in_use: Collection[str], keep: int) -> None:
    """Of the snapshots that are not in use, remove all but the newest `keep`. Safe to repeat after a crash."""
    snapshots = {step.folder: step for step in manifests_in(store, f"{zones.SNAPSHOTS}{ensemble}/")}
    spare = [step for folder, step in snapshots.items() if folder not in in_use]
    for snapshot in sorted(spare, key=lambda step: step.finished, reverse=True)[keep:]:
        for step in own_steps(store, ensemble):
            source = f"{dirname(min(step.inputs))}/"
            # An erasure that finds nobody leaves a copy in place of the snapshot that the step was made from.
            copied = source not in snapshots and set(step.inputs.values()) == set(snapshot.outputs.values())
            if source == snapshot.folder or (copied and step.folder not in in_use):
                expire(store, ensemble, step)
        expire(store, ensemble, snapshot)


def purge_ensemble(store: Store, ensemble: str) -> None:
    """Everything but results, which belong to runs, and the public base model."""
    store.delete(f"{zones.POOLS}{ensemble}/")
    for step in own_steps(store, ensemble):
        store.delete(step.folder)
    for zone in (zones.PARTITIONS, zones.SNAPSHOTS, EXPIRED, zones.EXCLUSIONS):
        store.delete(f"{zone}{ensemble}/")
