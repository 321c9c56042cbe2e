"""A folder that forecasts by itself: quantised weights, the vocabulary, and the calibration."""

from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from pydantic import ValidationError

from prism_core.errors import Breach, InputError
from prism_core.manifests import file_digest, read_manifests
from prism_core.resources.base import Model
from prism_core.store.folder import FolderStore
from prism_jobs.forecast.calibration import CALIBRATION, RECIPE, Calibration
from prism_jobs.forecast.forecaster import CODE_TABLES, CODES, Forecaster
from prism_jobs.forecast.sampling import Loaded
from prism_jobs.model.encoding import SETTINGS, Encoder

INDEX, WEIGHTS, TOKENIZER = "export.json", "model.gguf", "tokenizer.json"
FILES = (WEIGHTS, TOKENIZER, SETTINGS, CALIBRATION, *CODE_TABLES)


class Index(Model):
    recipe: int
    precision: str
    files: dict[str, str]


def seal(folder: Path, calibration: Calibration, precision: str) -> None:
    settings = calibration.settings.model_copy(update={"manifest": Path(calibration.settings.manifest).name})
    # The classes are those of the whole snapshot's drugs, some of which only one patient has.
    known = set(pq.read_table(folder / CODES)["code"].to_pylist())
    classes = {code: others for code, others in calibration.classes.items() if code in known}
    shipped = calibration.model_copy(update={"settings": settings, "classes": classes})
    (folder / CALIBRATION).write_text(shipped.model_dump_json(indent=1))
    index = Index(recipe=RECIPE, precision=precision, files={name: file_digest(folder / name) for name in FILES})
    (folder / INDEX).write_text(index.model_dump_json(indent=1))


def open_export(folder: Path) -> Forecaster:
    try:
        index = Index.model_validate_json((folder / INDEX).read_bytes())
    except (FileNotFoundError, ValidationError):
        raise InputError(
            f"{folder} is no export; name a forecast's file, or the --to of `prism forecast export`"
        ) from None
    if index.recipe != RECIPE:
        raise InputError(f"{folder} was exported by another version of PRISM; export it again")
    for name in FILES:
        if not (folder / name).is_file() or file_digest(folder / name) != index.files.get(name):
            raise Breach(f"{folder / name} is missing, or is not the file that was exported; copy the folder again")
    calibration = Calibration.model_validate_json((folder / CALIBRATION).read_bytes())
    return Forecaster(calibration, partial(load_export, folder), folder)


def check_current(calibration: Calibration, out: Path) -> None:
    """An export has no manifest to plan from, so its primary must be the last that its Ensemble trained there."""
    ensemble, _, index = calibration.pool.split("/")
    if not (manifests := read_manifests(FolderStore(out))):
        raise InputError(f"{out} holds no run; give the --out of `prism run`")
    own = [
        step
        for step in manifests.values()
        if step.kind == "primary" and step.pool and step.pool.split("/")[::2] == [ensemble, index]
    ]
    if not own or max(own, key=lambda step: step.finished).artifact().digest != calibration.primary:
        raise InputError(f"the export's primary has been retrained or erased in {out}; delete it, and export again")


def load_export(folder: Path) -> Loaded:
    from prism_jobs.forecast.llama import LlamaCpp  # an extra, which nothing else needs

    encoder = Encoder.load(folder)
    return Loaded(LlamaCpp(folder / WEIGHTS, encoder.context), encoder)
