import json
import shutil
import subprocess
import sys
from datetime import date

import gguf
import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

from prism_core.errors import Breach, InputError
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.forecast import guardrail
from prism_jobs.forecast.export import WEIGHTS, check_current, load_export, open_export, seal
from prism_jobs.forecast.exporting import write_model
from prism_jobs.forecast.primary import Primary
from prism_jobs.forecast.sampling import Question


@pytest.fixture
def primary(folder):
    return Primary(folder.file, folder.out, folder.path / "scratch")


def exported(primary, precision="Q8_0"):
    write_model(primary, folder := primary.scratch / precision, precision)
    seal(folder, primary.forecaster().calibration, precision)
    return folder


def questions(folder, count):
    [rows] = folder.out.glob("pools/*/*/0/rows/*/gate.parquet")
    histories = sorted((rows[:15] for _, rows in read_timelines(rows)), key=len, reverse=True)[:count]
    return [Question(rows, rows[-1].day, [True, True]) for rows in histories]


def test_an_export_has_quantised_weights_and_no_path_or_code_of_one_patient(primary):
    folder, original = exported(primary), load_file(primary.files / "model.safetensors")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(folder / WEIGHTS).tensors}
    head, wanted = tensors["output.weight"], original["lm_head.weight"]
    assert len(tensors) == len(original)
    assert head.tensor_type == gguf.GGMLQuantizationType.Q8_0
    assert np.abs(gguf.dequantize(head.data, head.tensor_type) - wanted).max() < np.abs(wanted).max() / 200
    kept, whole = (set(pq.read_table(at / "codes.parquet")["code"].to_pylist()) for at in (folder, primary.snapshot()))
    assert {"POS-11", "CPT-99213", "ICD-I10"} < kept == whole - {"ICD-Q87.40"}
    assert "/tmp" not in (folder / "calibration.json").read_text()


def test_an_export_has_no_drug_class_of_a_code_that_it_leaves_out(primary):
    folder, classes = exported(primary), {"CPT-99213": ["ATC-A01"], "ICD-Q87.40": ["ATC-A01"]}
    seal(folder, primary.forecaster().calibration.model_copy(update={"classes": classes}), "Q8_0")
    assert list(open_export(folder).calibration.classes) == ["CPT-99213"]


def test_a_mistyped_out_is_not_taken_for_an_erasure(folder, primary):
    with pytest.raises(InputError, match="holds no run"):
        check_current(primary.forecaster().calibration, folder.path / "otu")


def test_an_export_is_refused_if_it_is_changed_or_its_primary_is_gone(folder, primary):
    calibration = open_export(export := exported(primary)).calibration
    check_current(calibration, folder.out)
    shutil.rmtree(folder.out / "pools")
    with pytest.raises(InputError, match="retrained or erased"):
        folder.prism("forecast", "person", export, folder.path / "new", "--out", folder.out)
    (export / "calibration.json").write_text(calibration.model_copy(update={"last_date": date.max}).model_dump_json())
    with pytest.raises(Breach, match="not the file that was exported"):
        open_export(export)


@pytest.mark.llama
@pytest.mark.parametrize(("precision", "tolerance"), [("F16", 0.005), ("Q8_0", 0.03)])
def test_llama_cpp_scores_as_the_original_does_through_rewinds_and_a_shrinking_batch(
    folder, primary, precision, tolerance
):
    tables = sorted((primary.encoder.prompt(each.history, 1) for each in questions(folder, 4)), key=len, reverse=True)

    def chances(scorer):
        going, found = tables, []
        scorer.start([table[:-24] for table in going], 30)
        for turn, back in enumerate([*range(25, 10, -1), *range(25, 0, -1)]):
            if turn == 20:
                scorer.keep([3, 1])
                going = [going[3], going[1]]
            odds = np.exp(scorer.step([table[-back] for table in going], [len(table) - back for table in going]))
            found += list(odds / odds.sum(1, keepdims=True))
        return np.array(found)

    ours, theirs = chances(primary.load().scorer), chances(load_export(exported(primary, precision)).scorer)
    assert np.abs(ours - theirs).sum(1).max() / 2 < tolerance


@pytest.mark.llama
def test_the_quantised_forecast_is_the_original_s_within_sampling_error(folder, primary):
    calibration, asked = primary.forecaster().calibration, questions(folder, 8)
    sampling = calibration.settings.sampling.model_copy(update={"min_futures": 32, "max_futures": 32})
    calibration = calibration.model_copy(
        update={"settings": calibration.settings.model_copy(update={"sampling": sampling})}
    )
    models = primary.load(), load_export(exported(primary))
    ours, theirs = (calibration.sampler(model).estimate(asked) for model in models)
    assert (np.abs(ours.chance - theirs.chance) < 4 * np.hypot(ours.error, theirs.error)).all()


@pytest.mark.llama
def test_an_export_is_judged_again_and_then_needs_neither_the_run_nor_torch(folder):
    export = folder.path / "export"
    assert "Released for personal use: fracture-365." in folder.forecast("export", "--to", export)
    [original] = folder.out.glob("forecasts/*/report.json")
    ours, theirs = (json.loads(path.read_text())["tasks"] for path in (original, export / "report.json"))
    assert theirs["fracture-365"]["all"]["auroc"] == pytest.approx(ours["fracture-365"]["all"]["auroc"], abs=0.1)

    shutil.rmtree(folder.out)
    program = "import sys; sys.modules['torch'] = None; from prism_cli.main import main; main()"
    arguments = ["forecast", "person", export, folder.path / "new", "--patient", "new-000"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=False)
    assert done.stderr == ""
    assert done.stdout.splitlines()[-2:] == list(guardrail.NOTICE)
