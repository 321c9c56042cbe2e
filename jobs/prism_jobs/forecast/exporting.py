"""Making an export. Quantising changes a model, so what is shipped is itself judged on the held-out region."""

import json
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from prism_core.errors import Fault, InputError
from prism_jobs.claims.code_tables import CODE_SETS
from prism_jobs.claims.table import ROW_START, codes_in
from prism_jobs.forecast.calibrate import REGION, Judged, Watch, held_out, judge
from prism_jobs.forecast.calibration import REPORT
from prism_jobs.forecast.export import TOKENIZER, WEIGHTS, load_export, seal
from prism_jobs.forecast.forecaster import CODE_TABLES, CODES
from prism_jobs.forecast.gguf_file import write_gguf
from prism_jobs.forecast.primary import Primary
from prism_jobs.model.encoding import SETTINGS
from prism_jobs.voting.decoding.weights import is_plain_llama
from prism_jobs.voting.engine import CONFIG


def export(primary: Primary, folder: Path, precision: str, watch: Watch) -> Judged:
    calibration, draft = primary.forecaster().calibration, primary.scratch / "export"
    calibration.topics()
    write_model(primary, draft, precision)
    sampler = calibration.sampler(load_export(draft))
    with primary.patients() as db:
        region = held_out(primary, db, calibration.outcomes, REGION)
    judged = judge(primary, calibration, sampler, region, watch)
    try:
        judged.calibration.check_released()
    except Fault as fault:
        raise Fault(f"in {precision}, {fault}\nChoose a higher --precision.") from None
    (draft / REPORT).write_text(json.dumps(judged.report, indent=1))
    seal(draft, judged.calibration, precision)
    shutil.copytree(draft, folder, dirs_exist_ok=True)
    return judged


def write_model(primary: Primary, folder: Path, precision: str) -> None:
    if not is_plain_llama(json.loads((primary.files / CONFIG).read_text())):
        raise InputError("only a plain Llama can be exported; train on `tiny`, or on a base such as SmolLM2")
    folder.mkdir()
    write_gguf(primary.files, folder / WEIGHTS, precision)
    tables = primary.snapshot(*CODE_TABLES)
    for path in (primary.files / TOKENIZER, primary.files / SETTINGS, tables / CODE_SETS):
        shutil.copy(path, folder)
    # The snapshot lists codes that only one patient has. Those in the vocabulary tell nothing that it does not.
    cells = primary.encoder.tokenizer.get_added_tokens_decoder().values()
    known = {code for cell in cells for code in codes_in(f"{ROW_START}{cell.content.lstrip(' |')} |")}
    codes = pq.read_table(tables / CODES, columns=["code", "description"])
    pq.write_table(codes.filter(pc.field("code").isin([*known, ""])), folder / CODES)
