"""The claims step: a source, read once and kept, so that a later refresh of its files changes nothing.

For an erasure it reads the snapshot before it, and not the source.
"""

from pathlib import Path
from typing import Any

from prism_core.resources.mapping import ColumnMapping
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.admission import listed_for
from prism_jobs.claims.database import connect
from prism_jobs.claims.intake import read_claims, save_snapshot
from prism_jobs.claims.layouts import native
from prism_jobs.claims.omission import copy_without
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
    listed = listed_for(work)
    if "snapshot" in work.step.reads:
        return copy_without(listed, work.fetch("snapshot"), work.output(), work.scratch)
    if listed is None:
        return _take(work, work.output())
    (whole := work.scratch / "whole").mkdir()
    return _take(work, whole) | copy_without(listed, whole, work.output(), work.scratch)


def _take(work: Workspace, folder: Path) -> Facts:
    location = locate(work.step.source, work.params["source"], work.scratch)
    with connect(work.scratch) as db:
        summary = read_claims(db, location, work.scratch, mapping=mapping_of(work))
        save_snapshot(db, folder, in_file_order=summary["layout"] == native.NAME)
    return dict(summary)
