"""The end of an erasure: whatever the new snapshot would not give again is deleted.

It asks what is known to be clean, and not what held the person. That also covers models whose snapshot has expired,
and the checkpoints of steps that never finished.
"""

from collections.abc import Collection, Iterable
from datetime import datetime

from prism_core import zones
from prism_core.consent.mentions import remove_mentions
from prism_core.consent.register import Register, list_file, list_key, read_people, write_register
from prism_core.manifests import Manifest, read_manifest
from prism_core.retention import EXPIRED, expire, manifests_in, own_steps
from prism_core.store import Store


def zones_of(ensemble: str) -> tuple[str, ...]:
    """Where its patients' rows lie, and all that is learned from them."""
    return tuple(f"{zone}{ensemble}/" for zone in (zones.POOLS, zones.PARTITIONS, zones.SNAPSHOTS))


def folder_of(key: str) -> str:
    """The folder of the step that wrote it. A stray file stands for itself."""
    parts = key.split("/")
    depth = 6 if key.startswith(zones.POOLS) else 4
    return "/".join(parts[:depth]) + "/" * (len(parts) > depth)


def history(store: Store, ensemble: str) -> tuple[list[Manifest], list[Manifest]]:
    """The Ensemble's finished steps: those in the store, and those that have been removed from it."""
    stored = [step for prefix in zones_of(ensemble) for step in manifests_in(store, prefix)]
    stored += [step for step in own_steps(store, ensemble) if step.kind == "census"]
    return stored, [read_manifest(store, key) for key in store.keys(f"{EXPIRED}{ensemble}/")]


def conditions_in(steps: Iterable[Manifest]) -> set[str]:
    return {step.params["condition"] for step in steps if step.kind == "census"}


def clean_folders(steps: list[Manifest], erasure: int) -> set[str]:
    """The snapshots of that erasure and later ones, and all that was made from their content and nothing else."""
    found = [step for step in steps if step.kind == "claims" and step.params.get("erasure", 0) >= erasure]
    rest, folders, known = [step for step in steps if step.kind != "claims"], set(), set[tuple[str | None, str]]()

    def is_clean(step: Manifest) -> bool:
        return all(
            key.startswith(zones.COMMON) or (zones.pool_of(key), sha) in known for key, sha in step.inputs.items()
        )

    while found:
        known |= {(zones.pool_of(key), sha) for step in found for key, sha in step.outputs.items()}
        folders |= {step.folder for step in found} | {folder_of(key) for step in found for key in step.outputs}
        found, rest = [step for step in rest if is_clean(step)], [step for step in rest if not is_clean(step)]
    return folders


def erase(store: Store, register: Register, in_use: Collection[str], now: datetime) -> Register:
    """`in_use` is what unfinished steps are writing, and the lists that runs have pinned. Safe to repeat."""
    ensemble, people = register.ensemble, read_people(store, register)
    stored, removed = history(store, ensemble)
    kept = clean_folders(stored + removed, register.begun) | {*in_use, list_key(ensemble, register.digest)}
    for step in stored:
        if step.folder not in kept:
            expire(store, ensemble, step)
    for folder in {folder_of(key) for prefix in zones_of(ensemble) for key in store.keys(prefix)} - kept:
        store.delete(folder)
    for key in set(store.keys(list_file(ensemble, register.digest).folder)) - kept:
        store.delete(key)
    for prefix in (*zones_of(ensemble), *zones.TRANSIENT):
        store.delete_old_versions(prefix)
    remove_mentions(store, people, ensemble, conditions_in(stored + removed), register.begun)
    for prefix in (zones.RESULTS, zones.SUGGESTED):
        store.delete_old_versions(prefix)
    write_register(store, ended := register.end(now))
    return ended
