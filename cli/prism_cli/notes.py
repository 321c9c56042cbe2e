"""`prism explain`: finding one patient's note among a run's results."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from prism_core import zones
from prism_core.errors import Breach, InputError
from prism_core.manifests import MANIFEST, Manifest, file_digest, read_manifest
from prism_core.results import NOTES
from prism_core.store.folder import FolderStore
from prism_jobs.report.cells import as_text

NO_NOTE = "this run has no note for that id; give a patient_id from its suggestions.csv"


def find_note(run: str, patient: str, roots: list[Path]) -> dict[str, Any]:
    """Only suggested members are in the file, so nobody else can be told from an unknown id."""
    about = _read_notes(*_find_results(run, roots))
    notes = about.pop("notes")
    as_listed = {as_text(name): name for name in notes}
    if (name := patient if patient in notes else as_listed.get(patient)) is None:
        raise InputError(NO_NOTE)
    return {**about, **notes[name], "patient": name}


def _find_results(run: str, roots: list[Path]) -> tuple[Path, Manifest]:
    for folder in (*(root / zones.RESULTS / run for root in roots), Path(run), *roots):
        with suppress(Breach, OSError):  # the current folder may hold another program's manifest.json
            manifest = read_manifest(FolderStore(Path()), str(folder / MANIFEST))
            if manifest.kind == "tally" and (
                folder not in roots or folder == Path(run) or manifest.params["run"] == run
            ):
                return folder, manifest
    raise InputError(
        f"no results of {run} are in {' or '.join(str(root / zones.RESULTS) for root in roots)}; give the --out of "
        "`prism run` or `prism results`, or name the folder that holds suggestions.csv and manifest.json"
    )


def _read_notes(folder: Path, manifest: Manifest) -> Any:
    if manifest.params["mode"] != "Screen":
        raise InputError(f"{folder} is an evaluation, which suggests nobody; name a run of mode Screen")
    if (digest := manifest.artifact().files.get(NOTES)) is None:
        raise InputError(f"{folder} was made by an earlier PRISM, which wrote no notes; screen again to get them")
    if not (path := folder / NOTES).is_file():
        raise InputError(f"{path} is missing; put it back, fetch the results again, or screen again")
    if file_digest(path) != digest:
        raise Breach(f"{path} is not the file that its manifest records; fetch the results again, or screen again")
    return json.loads(path.read_text())


def write_page(path: Path, page: str) -> None:
    try:
        if path.exists() and path.read_bytes() != page.encode():
            raise InputError(f"{path} already holds something else, which would be overwritten; choose another --html")
        path.write_bytes(page.encode())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose another --html") from None
