"""`prism audit`."""

from pathlib import Path

from prism_core import audit, zones
from prism_core.errors import Breach, InputError, printable
from prism_core.store import open_store
from prism_jobs.disjointness import misplaced_rows


def show_audit(location: str, scratch: Path) -> None:
    store = open_store(location)
    found = audit.audit(store, scratch)
    if not found.digests:
        raise InputError(f"{location}: nothing of PRISM's is here; name the --out of a run")
    if breaches := [*found.breaches, *misplaced_rows(store, found, scratch)]:
        raise Breach("\n  ".join(["the audit failed:", *breaches]))
    pools = {zones.pool_of(key) for key in found.digests} - {None}
    print(f"Audit passed: {len(found.digests):,} files, {len(found.manifests):,} steps, {len(pools)} disjoint pools.")
    for folder, step in found.manifests.items():
        if step.kind == "partition" and step.facts.get("reserve"):
            print(f"The {step.facts['reserve']:,} patients of the reserve are in no pool of {folder}.")
            if region := step.params.get("reserveRegion"):
                print(f"They include all {step.facts['region']:,} of the region {printable(region)}.")
    if any(key.startswith(zones.TRANSIENT) for key in found.digests):
        print("A run has not ended. Its prompts and votes stay until it does.")
