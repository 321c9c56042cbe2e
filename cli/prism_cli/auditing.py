"""`prism audit`."""

from pathlib import Path

from prism_cli.erasures import now
from prism_core import audit, zones
from prism_core.codes import listed
from prism_core.consent.register import Register, read_registers
from prism_core.errors import Breach, InputError, printable
from prism_core.store import Store, open_store
from prism_jobs.disjointness import misplaced_rows
from prism_jobs.erased import remains


def show_audit(location: str, scratch: Path) -> None:
    store = open_store(location)
    found = audit.audit(store, scratch)
    if not found.digests:
        raise InputError(f"{location}: nothing of PRISM's is here; name the --out of a run")
    breaches, registers = [*found.breaches, *misplaced_rows(store, found, scratch)], read_registers(store)
    for register in registers.values():
        try:
            breaches += remains(store, found, register, now(), scratch)
        except Breach as breach:
            breaches.append(str(breach))
    if breaches:
        raise Breach("\n  ".join(["the audit failed:", *breaches]))
    pools = {zones.pool_of(key) for key in found.digests} - {None}
    print(f"Audit passed: {len(found.digests):,} files, {len(found.manifests):,} steps, {len(pools)} disjoint pools.")
    for folder, step in found.manifests.items():
        if step.kind == "partition" and step.facts.get("reserve"):
            print(f"The {step.facts['reserve']:,} patients of the reserve are in no pool of {folder}.")
            if region := step.params.get("reserveRegion"):
                print(f"They include all {step.facts['region']:,} of the region {printable(region)}.")
    if registers:
        _show_erasures(store, found, registers)
    if any(key.startswith(zones.TRANSIENT) for key in found.digests):
        print("A run has not ended. Its prompts and votes stay until it does.")


def _show_erasures(store: Store, found: audit.Audit, registers: dict[str, Register]) -> None:
    """With what the proof does not reach."""
    for name, register in registers.items():
        print(f"Ensemble {name}: {register.describe(now())}.")
        if register.ended and register.listed > register.pending:
            print("No snapshot or result of it holds those who were erased, and its models were made without them.")
    others = {key.split("/")[2] for key in found.digests if key.startswith(zones.SNAPSHOTS)} - set(registers)
    if others:
        print(f"These Ensembles have no exclusion list, and may hold the same people: {listed(sorted(others))}.")
    if uploads := {"/".join(key.split("/")[:2]) for key in store.keys(zones.UPLOADS)}:
        print(f"No erasure changes your uploads, which were not checked: {printable(listed(sorted(uploads)))}.")
