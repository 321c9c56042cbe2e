"""The claims step: a source, read once and kept, so that a later refresh of its files changes nothing."""

from pathlib import Path
from typing import Any

from prism_core.resources.mapping import ColumnMapping
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.database import connect
from prism_jobs.claims.intake import read_claims, save_snapshot
from prism_jobs.claims.layouts import native
from prism_jobs.synth.writing import write_world


def locate(source: str | None, described: dict[str, Any], scratch: Path) -> str:
    """Where a step's claims are. Synthetic ones are written out first, and then read like any others."""
    if source is not None:
        return source
    write_world(scratch / "world", scratch=scratch, **described["synthetic"])
    return str(scratch / "world")


def mapping_of(work: Workspace) -> ColumnMapping | None:
    return ColumnMapping.model_validate(work.params["mapping"]) if "mapping" in work.params else None


def run(work: Workspace) -> Facts:
    location = locate(work.step.source, work.params["source"], work.scratch)
    with connect(work.scratch) as db:
        summary = read_claims(db, location, work.scratch, mapping=mapping_of(work))
        save_snapshot(db, work.output(), in_file_order=summary["layout"] == native.NAME)
    return dict(summary)
