"""Which rows and patients reach a model: provenance, the held-out region, and the exclusion list in an evaluation."""

import json
import random

import pytest

from prism_core.errors import Breach, InputError
from prism_core.resources.loading import load
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.evidence import baseline
from prism_jobs.evidence.counting import training_set
from prism_jobs.voting import tickets
from support import read, read_csv, resource, write_csv, write_manifest

CODES = {"device": "CPT-11111", "self": "CPT-22222", "machine": "CPT-82197"}  # the last would make a label


def add_rows(clinic, *provenances):
    rows, rng = read_csv(path := clinic.folder / "claims/claims.csv"), random.Random(0)
    firsts = list({row["patient_id"]: row for row in reversed(rows)}.values())
    added = [row | {"code": CODES[name], "provenance": name} for name in provenances for row in rng.sample(firsts, 70)]
    if "machine" in provenances:
        added.append(added[-1] | {"patient_id": "invented", "service_date": "2040-01-01"})
    write_csv(path, [row | {"provenance": ""} for row in rows] + added)


def pooled(clinic):
    files = [key for key in clinic.last.result_of("partition", "main").outputs if key.endswith(".parquet")]
    return [timeline for key in files for timeline in read_timelines(clinic.out / key)]


def codes_in(timelines):
    return {row.event[2] for _, rows in timelines for row in rows} & {CODES["device"], CODES["self"]}


def test_machine_rows_reach_no_pool_label_prompt_or_timeline(clinic, tmp_path):
    tables, suggestions = read(clinic.folder / "claims", tmp_path)[1], clinic.suggestions()
    assert not any(b'"provenance": [' in path.read_bytes() for path in clinic.out.glob("intake/*/*/*/manifest.json"))
    add_rows(clinic, "machine")
    clinic.edit("main", claims={"uri": "claims", "revision": 2})
    assert {step.kind for step in clinic.run()} == {"claims", "census", "partition", "cohort", "vote", "tally"}
    first, second = (json.loads(path.read_text()) for path in clinic.out.glob("intake/censuses/*/*/manifest.json"))
    assert first["facts"] == second["facts"]
    assert clinic.suggestions() == suggestions
    assert read(clinic.folder / "claims", tmp_path)[1] == tables
    assert "No row of a provenance that the models read" in clinic.result("members/report.html")
    clinic.audit()


def test_a_snapshot_from_before_provenance_is_refused_until_its_pools_are_made_again(new_clinic):
    clinic = new_clinic
    add_rows(clinic, "machine")
    clinic.keep("main")
    clinic.run()
    for manifest in clinic.out.glob("intake/*/main/*/manifest.json"):
        old = json.loads(manifest.read_text())
        old["facts" if old["kind"] == "claims" else "params"].pop("provenance")
        manifest.write_text(json.dumps(old))
    with pytest.raises(Breach, match=r"set the Ensemble's provenance to \[clinician, device, self\]"):
        clinic.audit()
    clinic.edit("main", pools=2, provenance=["clinician", "device", "self"])
    assert "claims" not in {step.kind for step in clinic.run()}
    clinic.audit()


def test_an_evaluation_shows_only_what_trains_and_reports_the_region_and_each_provenance(new_clinic, monkeypatch):
    clinic, prompts, fitted = new_clinic, [], []
    add_rows(clinic, *CODES)
    lakes = {row["patient_id"] for row in read_csv(clinic.folder / "claims/members.csv") if row["region"] == "lakes"}
    clinic.edit("main", provenance=["clinician", "device"], reserveRegion="Lakes")
    clinic.run()
    assert codes_in(pooled(clinic)) == {CODES["device"]}
    assert len(pooled(clinic)) == 300 - len(lakes)
    assert lakes & {row["patient_id"] for row in clinic.suggestions()}
    assert "Some self-reported" in clinic.result("members/report.html")

    def noting(seen, function):
        def noted(*arguments):
            timelines = next(list(each) for each in arguments if hasattr(each, "__next__"))
            seen.extend(timelines)
            return function(*(timelines if hasattr(each, "__next__") else each for each in arguments))

        return noted

    monkeypatch.setattr(tickets, "write_timelines", noting(prompts, tickets.write_timelines))
    monkeypatch.setattr(baseline, "training_set", noting(fitted, training_set))
    run = resource("ScreeningRun", "evaluation", condition="pve", mode="Evaluate", ablationSample=0)
    clinic.keep("main", "pve")
    clinic.manifest.write_text(f"{clinic.manifest.read_text()}---\n{json.dumps(run)}")
    training = sum(1 for path in clinic.out.glob("pools/*/*/*/rows/*/train.parquet") for _ in read_timelines(path))
    clinic.exclude(min(lakes), *sorted({f"M1-{number:07d}" for number in range(20)} - lakes))
    assert {step.kind for step in clinic.run()} == {"cohort", "vote", "baseline", "tally"}
    assert codes_in(prompts) == codes_in(fitted) == {CODES["device"]}
    assert training - 20 < len(fitted) < training

    found = json.loads(clinic.result("evaluation/evaluation.json"))
    [bar] = found["bars"]
    assert found["claims"]["patients"] == 300 - found["excluded"] < 290
    assert found["region"] == {"name": "Lakes", "patients": len(lakes) - 1}
    assert bar["region"]["carriers"]["of"] + bar["elsewhere"]["carriers"]["of"] == bar["carriers"]["of"]
    assert bar["region"]["untested"]["of"] > 10
    assert found["provenance"]["shown"] == ["clinician", "device"]
    assert (
        sum(group["patients"] for group in found["subgroups"]["provenance"]["untested"].values())
        == bar["untested"]["of"]
    )
    assert "In a region that no model has seen" in clinic.result("evaluation/report.html")
    clinic.audit()


def test_a_region_that_is_not_there_is_refused_with_those_that_are(clinic):
    clinic.edit("main", reserveRegion="lake")
    with pytest.raises(InputError, match="those found: coast, lakes, mountains, plains"):
        clinic.run()
    (clinic.folder / "claims/members.csv").unlink()
    clinic.edit("main", claims={"uri": "claims", "revision": 2})
    with pytest.raises(InputError, match=r"no patient of its snapshot has a region; put a members\.csv"):
        clinic.run()


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"provenance": ["clinician", "machine"]}, "machine-generated rows never train"),
        ({"consent": {"exclusions": "list.csv", "deadlineDays": 7}}, "must be less than deadlineDays"),
    ],
)
def test_a_spec_that_breaks_a_rule_is_refused(tmp_path, spec, said):
    ensemble = resource("Ensemble", "main", pools=3, claims={"uri": "claims"}, **spec)
    with pytest.raises(InputError, match=said):
        load([write_manifest(tmp_path / "prism.yaml", ensemble)])
