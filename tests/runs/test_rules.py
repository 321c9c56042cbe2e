"""The eight rules of docs/design.md, on real runs. tests/model/test_engine.py holds more of rules 3 and 5."""

import hashlib
import json
import re
import shutil

import pyarrow.parquet as pq
import pytest

from prism_core.errors import Fault
from prism_core.manifests import file_digest
from prism_core.store import open_store
from prism_jobs.claims.table import render
from prism_jobs.claims.timelines import SCHEMA, read_timelines, write_timelines
from prism_jobs.evidence import baseline
from prism_jobs.evidence.counting import training_set
from prism_jobs.execute import execute
from runs.running import rerun
from support import events, message, prism, read, read_csv, write_csv

PATIENT = re.compile(r"M[78]-\d{7}")
POOLS = {f"main/p3/{pool}" for pool in range(3)}


def pool_of(patient, pools=3):
    return int(hashlib.sha256(patient.encode()).hexdigest()[:15], 16) % pools


def text_of(path):
    return str(pq.read_table(path).to_pydict()) if path.suffix == ".parquet" else path.read_text("latin-1")


@pytest.fixture(scope="module")
def voted(trained, tmp_path_factory):
    """A screening stopped just before its tally, with its prompts and fires still there."""
    project = trained.copy(tmp_path_factory.mktemp("voted"))
    project.edit("members", minAgreement=0.9)
    project.advance(lambda step: step.kind != "tally")
    return project


@pytest.mark.parametrize(("kind", "name"), [("adapter", "adapter_model.safetensors"), ("primary", "tokenizer.json")])
def test_rule_1_a_file_copied_from_another_pool_is_refused_and_fails_the_audit(project, kind, name):
    shutil.copy(project.file(0, kind, name), target := project.file(1, kind, name))
    key, before = str(target.relative_to(project.out)), project.suggestions()
    project.edit("members", minAgreement=0.9)
    assert f"{key} is refused" in message(rerun(project, status=1))
    assert key in prism("audit", project.out, status=1).stderr
    assert project.suggestions() == before
    assert not list(project.out.glob("runs/*")), "a failed run leaves no prompts or fires"


def test_rule_1_the_audit_finds_a_stray_copy(project):
    shutil.copy(project.file(0, "primary", "config.json"), project.out / "pools/main/p3/1")
    assert "pools/main/p3/1/config.json is in no manifest" in prism("audit", project.out, status=1).stderr


def test_rule_1_the_audit_finds_a_patient_in_two_pools_even_if_every_digest_was_mended(project):
    own, other = (next(project.out.glob(f"pools/main/p3/{pool}/rows/*/gate.parquet")) for pool in (1, 0))
    old, intruder = file_digest(own), next(read_timelines(other))._replace(patient=10**6)
    write_timelines(own, [*read_timelines(own), intruder])
    for path in project.out.rglob("manifest.json"):
        path.write_text(path.read_text().replace(old, file_digest(own)))
    assert "does not hold exactly its own pool's patients" in prism("audit", project.out, status=1).stderr


def test_rule_1_changing_one_pools_patients_changes_no_other_pools_weights(fresh, tmp_path):
    fresh.keep("main", "pve")
    fresh.edit("main", training={"epochs": 0.03})
    fresh.edit("pve", training={"steps": 5}, gate={"maxTries": 1})
    changed = fresh.copy(tmp_path / "changed")
    rows = read_csv(changed.folder / "claims/claims.csv")
    mine = sorted({row["patient_id"] for row in rows if pool_of(row["patient_id"]) == 0})
    rows = [row for row in rows if row["patient_id"] not in mine[:20]]
    # A new code, and a new last date for the data.
    rows += [
        rows[0] | {"patient_id": patient, "code": "CPT-11111", "service_date": "2026-06-01"} for patient in mine[20:50]
    ]
    write_csv(changed.folder / "claims/claims.csv", rows[::-1])
    (changed.folder / "claims/marks.csv").unlink()
    for project in (fresh, changed):
        project.advance(lambda step: step.kind != "gate")
    for pool, same in enumerate([False, True, True]):
        before, after = (
            [w for key, w in sorted(p.weights().items()) if f"/p3/{pool}/" in key] for p in (fresh, changed)
        )
        assert [a == b for a, b in zip(before, after, strict=True)] == [same, same]


def test_rule_1_the_reserve_is_in_no_pool_and_the_audit_finds_it_there(project, tmp_path):
    tables = read(project.folder / "claims", tmp_path)[1]
    reserve = {name for name in tables if int(hashlib.sha256(name.encode()).hexdigest()[24:32], 16) < 0.1 * 2**32}
    files = list(project.out.glob("pools/main/p3/*/rows/*/*.parquet"))
    pooled = [render(rows) for path in files for _, rows in read_timelines(path)]
    assert sorted(pooled) == sorted(table for name, table in tables.items() if name not in reserve)
    assert f"The {len(reserve)} patients of the reserve are in no pool" in prism("audit", project.out).stdout
    [manifest] = project.out.glob("intake/partitions/*/*/manifest.json")
    manifest.write_text(manifest.read_text().replace('"reserveShare": 0.1', '"reserveShare": 0.11'))
    assert "does not hold exactly its own pool's patients" in prism("audit", project.out, status=1).stderr


def test_rule_1_each_baseline_learns_from_exactly_its_own_pools_training_rows(project, monkeypatch):
    seen = []

    def noting(timelines, marker):
        seen.append(own := list(timelines))
        return training_set(own, marker)

    monkeypatch.setattr(baseline, "training_set", noting)
    project.edit("evaluation", toleratedFalseRate=0.05)
    project.advance(lambda step: step.kind in ("cohort", "baseline"))
    files = sorted(project.out.glob("pools/main/p3/*/rows/*/train.parquet"))
    assert seen == [list(read_timelines(path)) for path in files]


def test_rule_2_no_identifier_or_mark_is_in_anything_a_pool_can_read(voted):
    readable = [path for zone in ("pools", "runs") for path in (voted.out / zone).rglob("*") if path.is_file()]
    assert any("prompts" in path.parts for path in readable)
    for path in readable:
        assert not PATIENT.search(text := text_of(path) + str(path)), path
        assert not re.search("SIGNAL|IMPACT|COMPANION|CARRIER|clinic-", text), path


def test_rule_2_a_prompt_is_the_patients_table_and_nothing_else(voted, tmp_path):
    tables = set(read(voted.folder / "members", tmp_path)[1].values())
    cohort = voted.plan().result_of("cohort", "members").id
    for path in voted.out.glob("runs/members/*/prompts/*/*"):
        assert pq.read_schema(path).equals(SCHEMA)
        for text in (render(rows) for _, rows in read_timelines(path)):
            lines = set(text.splitlines())  # a recount's prompt is such a table, less some rows
            assert text in tables if cohort in path.parts else any(lines < set(t.splitlines()) for t in tables)


def test_rule_4_nobody_is_named_who_was_not_suggested(trained):
    suggested = {row["patient_id"] for row in trained.suggestions()}
    for path in trained.out.rglob("*"):
        if path.is_file() and "snapshots" not in path.parts:
            is_list = path.name in ("suggestions.csv", "notes.json") or "suggested" in path.parts
            assert set(PATIENT.findall(text_of(path))) == (suggested if is_list else set()), path
    assert not PATIENT.search(trained.first_run.stdout + trained.first_run.stderr)
    assert not list(trained.out.rglob("*runs/*"))


def test_rule_5_a_missing_pool_stops_the_run(project):
    project.file(2, "adapter", "adapter_model.safetensors").unlink()
    project.edit("members", minAgreement=0.9)
    assert "adapter_model.safetensors is missing" in message(rerun(project, status=1))


@pytest.mark.parametrize("ballot", ["fires-1", "recount-1"])
def test_rule_5_the_tally_refuses_a_ballot_that_is_missing_or_short(voted, tmp_path, ballot):
    voted = voted.copy(tmp_path)
    [tally], store = voted.plan().ready.values(), open_store(str(voted.out))
    without = {role: read for role, read in tally.reads.items() if role != ballot}
    with pytest.raises(Fault, match="pool 1 has not voted"):
        execute(tally.model_copy(update={"reads": without}), store, tmp_path)
    path = voted.out / tally.reads[ballot].folder / "fires.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"asked": 5}))
    tally.reads[ballot].files["fires.json"] = file_digest(path)
    with pytest.raises(Fault, match="pool 1's ballot does not match"):
        execute(tally, store, tmp_path)


def test_rule_6_a_members_own_pool_is_a_hash_and_never_sees_them(voted):
    tickets = pq.read_table(voted.out / voted.plan().result_of("cohort", "members").folder / "tickets").to_pylist()
    assert all(ticket["pool"] == pool_of(ticket["patient_id"]) for ticket in tickets)
    for step, _ in voted.plan().results("vote"):
        shown = {ticket for key in step.inputs if "prompts" in key for ticket, _ in read_timelines(voted.out / key)}
        assert shown == {ticket["ticket"] for ticket in tickets if step.pool != f"main/p3/{ticket['pool']}"}
    for step, _ in voted.plan().results("recount"):
        assert {f"main/p3/{name[-9]}" for name in step.reads["prompts"].files} ^ {step.pool} == POOLS


def test_rule_7_an_adapter_that_does_not_write_the_test_never_votes(project):
    project.edit("pve", training={"steps": 2}, gate={"maxTries": 2})
    before, done = project.suggestions(), rerun(project, status=1)
    kinds = [event["kind"] for event in events(done.stderr)]
    assert (kinds.count("adapter"), kinds.count("gate"), kinds.count("vote")) == (6, 6, 0)
    assert "the gate failed in 3 of 3 pools" in message(done)
    assert project.suggestions() == before


def test_rule_8_nothing_runs_until_people_set_the_bar(fresh):
    fresh.edit("members", minAgreement=None)
    assert "minAgreement has no default" in message(fresh.run(status=2))
    assert not fresh.out.exists()
