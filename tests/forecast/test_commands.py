import json
import re

import duckdb
import polars
import pytest
from meds_evaluation.evaluate import evaluate_binary_classification

from prism_core.errors import Breach, Fault, InputError
from prism_jobs.forecast import guardrail
from support import NATIVE, read_csv


def stored(folder, name):
    [path] = folder.out.glob(f"forecasts/*/{name}")
    return path


def person(folder, *arguments):
    return folder.forecast("person", folder.path / "new", *arguments)


def test_it_calibrates_on_the_gate_slice_and_is_judged_on_the_region_alone(calibrated):
    report = json.loads(stored(calibrated, "report.json").read_text())
    [gate] = calibrated.out.glob("pools/*/*/0/rows/*/gate.parquet")
    [(in_gate,)] = duckdb.sql(f"SELECT count(DISTINCT patient) FROM '{gate}'").fetchall()
    assert report["calibratedOn"]["patients"] + sum(report["calibratedOn"]["leftOut"].values()) == in_gate
    by = report["tasks"]["fracture-365"]["by"]
    assert list(by) == ["region", "age", "sex", "provenance"]
    assert list(by["region"]) == ["lakes"]
    assert "Released for personal use: fracture-365.\nNot released: cold-180: its AUROC" in calibrated.said


def test_nothing_that_is_kept_names_a_patient_and_the_audit_still_passes(calibrated):
    kept = [path.read_text() for path in calibrated.out.glob("forecasts/*/*")]
    assert len(kept) == 3
    assert not any(re.search(r"\bold-", text) for text in kept)
    assert "Audit passed" in calibrated.prism("audit", calibrated.out)


def test_meds_evaluation_reads_the_predictions_and_agrees_with_the_report(folder):
    (folder.path / "excluded.csv").write_text("patient_id\nnew-001\n")  # since the last run
    folder.forecast("cohort", folder.path / "new", "--to", to := folder.path / "cohort")
    report = json.loads((to / "report.json").read_text())
    own, predictions = report["tasks"]["cold-180"]["all"], polars.read_parquet(to / "predictions/cold-180.parquet")
    theirs = evaluate_binary_classification(predictions)["samples_equally_weighted"]
    for name, their_name in {"auroc": "roc_auc", "averagePrecision": "average_precision", "brier": "brier"}.items():
        assert own[name] == pytest.approx(theirs[f"{their_name}_score"], abs=1e-4)

    details = polars.read_parquet(to / "details/cold-180.parquet")
    folder.prism("meds", folder.path / "new", "--out", folder.path / "meds")
    subjects = polars.read_parquet(folder.path / "meds/metadata/subjects.parquet")
    assert set(details["subject_id", "patient_id"].rows()) <= set(subjects["subject_id", "source_id"].rows())
    assert report["leftOut"]["on the exclusion list"] == 1
    assert "new-001" not in details["patient_id"]
    with pytest.raises(InputError, match="exclusion list"):
        person(folder, "--patient", "new-001")


def test_a_cohort_has_nobody_whom_the_model_was_trained_or_calibrated_on(folder):
    used = {row["patient_id"] for row in read_csv(folder.path / "claims/members.csv") if row["region"] != "lakes"}
    header, *lines = (folder.path / "claims/claims.csv").read_text().splitlines()
    (claims := folder.path / "used.csv").write_text("\n".join([header, *(x for x in lines if x[:7] in used)]))
    with pytest.raises(InputError, match=rf"0 patients \(left out: {len(used)} trained or calibrated on\)"):
        folder.forecast("cohort", claims, "--to", folder.path / "cohort")


@pytest.mark.parametrize(("low", "high", "first"), [(0, 0, guardrail.HEADING), (0, 9, None), (9, 9, None)])
def test_a_person_is_told_topics_or_nothing_and_an_abstention_reads_like_a_no(folder, low, high, first):
    calibration = json.loads((path := stored(folder, "calibration.json")).read_text())
    calibration["rules"] = [rule | {"low": low, "high": high} for rule in calibration["rules"]]
    path.write_text(json.dumps(calibration))
    folder.edit("outcomes.yaml", "bone strength", "your bones")  # which takes no new calibration
    wanted = [first, "- your bones"] if first else [guardrail.NOTHING]
    assert person(folder, "--patient", "new-000").splitlines() == [*wanted, *guardrail.NOTICE]


def test_a_model_that_fails_in_the_region_is_refused_to_a_person_and_to_an_export(folder):
    folder.edit("outcomes.yaml", "  - {name: fracture", "  # {name: fracture")
    for command in (["calibrate"], ["person", folder.path / "new"], ["export", "--to", folder.path / "export"]):
        with pytest.raises(Fault, match=r"not released for personal use.*\n  cold-180: its AUROC"):
            folder.forecast(*command)
    assert not (folder.path / "export").exists()


def test_a_calibration_is_refused_once_its_primary_is_retrained(folder):
    folder.edit("ensemble.yaml", "epochs: 10", "epochs: 0.01")
    with pytest.raises(InputError, match="no primary of Ensemble main as"):
        person(folder)
    folder.train()
    with pytest.raises(InputError, match="no calibration of the present primary"):
        person(folder)


def test_changed_weights_are_refused(folder):
    [weights] = folder.out.glob("pools/*/*/0/primary/*/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    with pytest.raises(Breach, match="not the file that its manifest records"):
        person(folder, "--patient", "new-000")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("ICD-S72", "ICD-S27", "fracture-365 has fewer than 11 cases"),
        ("coverage: 0.7", "pool: 1", "pools of Ensemble main are 0 to 0"),
        ("coverage: 0.7", "ensemble: mian", "no Ensemble is named mian"),
        ("coverage: 0.7", "minHistoryRows: 900", "nobody to calibrate on.*too little history"),
    ],
)
def test_what_cannot_be_calibrated_is_refused_before_any_sampling(folder, old, new, said):
    folder.edit("outcomes.yaml", old, new)
    with pytest.raises(InputError, match=said):
        folder.forecast("calibrate")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["a,1960,female,2025-01-01,CPT-99213"], "takes 5 rows or more"),
        (["a,1960,female,2025-01-01,CPT-99213", "b,1960,male,2025-01-01,CPT-99213"], "--patient"),
        ([f"a,1960,female,2025-01-0{day},NDC-00071015523" for day in range(1, 7)], "knows no code"),
    ],
)
def test_a_record_that_cannot_be_forecast_is_refused_and_not_met_with_silence(folder, lines, said):
    (record := folder.path / "record.csv").write_text("\n".join([NATIVE, *lines]))
    with pytest.raises(InputError, match=said):
        folder.forecast("person", record)


def record_of(folder, old, new):
    header, *lines = (folder.path / "new/claims.csv").read_text().splitlines()
    own = "\n".join([header, *(line for line in lines if line.startswith("new-000"))])
    (record := folder.path / "record.csv").write_text(own.replace(old, new).replace("02-29", "02-28"))
    return record


def test_futures_that_all_break_off_are_a_fault_and_not_silence(folder):
    with pytest.raises(Fault, match="no forecast could be made"):
        folder.forecast("person", record_of(folder, ",1950,", ",1905,"))  # no age over 110 has a token


def test_days_long_before_the_primary_s_claims_are_refused(folder):
    record = record_of(folder, "female,202", "female,200")
    for command in (["person", record], ["cohort", record, "--to", folder.path / "cohort"]):
        with pytest.raises(InputError, match="over five years before"):
            folder.forecast(*command)


@pytest.mark.parametrize(("manifest", "error"), [("~nobody-here/a.yaml", "No such file"), (r'"a\0"', "manifest")])
def test_a_manifest_that_is_no_path_is_refused(folder, manifest, error):
    folder.edit("outcomes.yaml", "ensemble.yaml", manifest)
    with pytest.raises(InputError, match=error):
        folder.forecast("calibrate")
