"""From a name on the list to a store that has nothing of them."""

import csv
import hashlib
import json
import os
import shutil
from collections import Counter
from datetime import UTC, datetime
from io import BytesIO
from itertools import count

import pyarrow.parquet as pq
import pytest
import yaml

from prism_cli import erasures
from prism_cli.notes import find_note
from prism_core.consent.erasure import erase
from prism_core.consent.register import read_register
from prism_core.errors import Breach, Fault, InputError
from prism_core.manifests import read_manifests
from prism_core.retention import expire_snapshots
from prism_core.store.folder import FolderStore
from prism_jobs.examples import step as examples
from support import read_csv, resource, write_csv, write_manifest

TRAINING = ("primary", "examples", "adapter", "gate")


def suggested(clinic, pool, in_gate=False):
    """The first of that pool's slice who is on the list of suggestions."""
    for row in csv.DictReader(clinic.result("members/suggestions.csv").splitlines()):
        draws = hashlib.sha256(row["patient_id"].encode()).hexdigest()
        if (int(draws[:15], 16) % 3, int(draws[16:24], 16) < 0.4 * 2**32) == (pool, in_gate):
            return row["patient_id"]
    raise LookupError(pool)


def naming(store, patient):
    """Every key, and every old version, that has the id."""
    files = [(key, store.read(key)) for key in store.keys("")] + [(k, read()) for k, read in store.old_versions("")]

    def text(content):
        table = pq.read_table(BytesIO(content)) if content[:4] == b"PAR1" else None
        ids = table["patient_id"].unique() if table and "patient_id" in table.schema.names else []
        return content + " ".join(map(str, ids)).encode()

    return {key for key, content in files if patient.encode() in text(content) or patient in key}


def trained(steps):
    return Counter((step.kind, int(step.pool[-1])) for step in steps if step.kind in TRAINING)


def in_pool(store, pool, partition="p3"):
    return {key: store.read(key) for key in store.keys(f"pools/main/{partition}/{pool}/") if "/rows/" not in key}


def add_ensemble(clinic, name):
    documents = list(yaml.safe_load_all(clinic.manifest.read_text()))
    write_manifest(clinic.manifest, *documents, resource("Ensemble", name, **documents[0]["spec"]))


def test_someone_is_dropped_at_once_and_erased_in_their_batch_from_every_version(clinic, bucket, capsys):
    person, other, local = suggested(clinic, 1), suggested(clinic, 2, in_gate=True), clinic.store
    clinic.location = bucket
    for key in local.keys(""):
        for _ in range(1 + ("snapshots" in key or "suggest" in key)):
            clinic.store.write(key, local.read(key))
    store, before = clinic.store, [in_pool(clinic.store, pool) for pool in range(3)]
    store.write(checkpoint := f"pools/main/p3/1/adapter/{'0' * 16}/checkpoint/state.zip", b"never finished")
    store.write(hidden := f"intake/snapshots/main/{'0' * 16}/members.csv", person.encode())
    store.client.delete_object(Bucket=store.bucket, Key=hidden)

    clinic.exclude(person)
    assert {step.kind for step in clinic.run()} == {"cohort", "vote", "tally"}
    assert person not in clinic.result("members/suggestions.csv")
    assert json.loads(clinic.result("members/manifest.json"))["facts"]["leftOut"]["on the exclusion list"] == 1

    clinic.day = 14
    clinic.exclude(person, other)
    with (clinic.folder / "claims/claims.csv").open("a") as claims:  # a refresh, which no erasure may take in
        claims.writelines(f"new-{number},1950,male,2025-12-01,CPT-99213,,,,,\n" for number in range(30))
    assert trained(clinic.run()) == {(kind, pool): 1 for kind in TRAINING for pool in (1, 2)}
    assert clinic.last.result_of("claims", "main").facts["patients"] == 298
    assert naming(store, person) == naming(store, other) == set()
    assert not list(store.old_versions("pools/"))
    assert checkpoint not in store.keys("pools/")
    assert in_pool(store, 0) == before[0]
    assert not {*before[1], *before[2]} & set(store.keys("pools/"))
    clinic.audit()
    said = capsys.readouterr()
    assert "2 on the exclusion list; all erased by 2027-01-15" in said.out
    assert person not in said.out + said.err
    assert clinic.run() == []

    store.write(key := "results/members/suggestions.csv", (kept := store.read(key)) + f"{person},pve\n".encode())
    store.write(key, kept)
    store.write(stale := min(before[1]), before[1][stale])
    store.client.delete_object(Bucket=store.bucket, Key=stale)
    with pytest.raises(Breach, match=f"(?s)an old version of {key} names someone.*an old version in pools/main/p3/1/"):
        clinic.audit()


def test_old_snapshots_partitions_and_results_go_too_and_no_later_snapshot_brings_them_back(clinic):
    person, kept = suggested(clinic, 0), suggested(clinic, 1)
    first_list = clinic.result("members/suggestions.csv")
    rows = read_csv(path := clinic.folder / "claims/claims.csv")
    write_csv(path, [row for row in rows if row["service_date"] < "2025-12"])
    clinic.edit("main", pools=4, claims={"uri": "claims", "revision": 2})
    clinic.run()
    expire_snapshots(clinic.store, "main", {clinic.last.result_of("claims", "main").folder}, keep=0)
    assert in_pool(clinic.store, 0), "its models outlive the first snapshot"

    clinic.exclude(person, batchDays=0)
    assert len({pool for _, pool in trained(clinic.run())}) == 1
    assert naming(clinic.store, person) == set()
    assert not clinic.store.keys("pools/main/p3/")
    first = next(f for f in clinic.out.glob("results/members.*") if "2025-12-31" in (f / "suggestions.csv").read_text())
    assert (first / "suggestions.csv").read_text().splitlines() == [
        x for x in first_list.splitlines() if person not in x
    ]
    assert find_note(str(first), kept, [])["patient"] == kept

    clinic.edit("main", claims={"uri": "claims", "revision": 3})
    assert not trained(clinic.run()), "the same claims, less the same person, give the same rows"
    assert naming(clinic.store, person) == set()
    clinic.audit()


def test_a_missed_deadline_fails_the_audit_until_the_erasure_has_ended(clinic, tmp_path, capsys):
    person, backup = suggested(clinic, 1), shutil.copytree(clinic.out, tmp_path / "backup")
    clinic.exclude(person)
    clinic.run()
    clinic.day = 30
    clinic.audit()
    clinic.day = 31
    with pytest.raises(Breach, match=r"(?s)was due by 2027-01-31.*events.parquet holds.*suggestions.csv names") as late:
        clinic.audit()
    assert person not in str(late.value)
    assert {pool for _, pool in trained(clinic.run())} == {1}
    clinic.audit()
    assert "the erasure that was due by 2027-01-31 00:00 UTC ended late" in capsys.readouterr().out

    shutil.copytree(backup / "pools/main/p3/1/primary", clinic.out / "pools/main/p3/1/primary", dirs_exist_ok=True)
    with pytest.raises(Breach, match=r"cannot be traced .* pools/main/p3/1/primary/"):
        clinic.audit()


def test_an_erasure_that_is_cut_off_at_any_write_ends_as_an_unbroken_one(clinic, tmp_path, monkeypatch):
    class Failing(FolderStore):
        def put(self, *arguments):
            self.count_down()
            super().put(*arguments)

        def delete(self, prefix):
            self.count_down()
            super().delete(prefix)

        def count_down(self):
            if not next(self.left):
                raise Fault("cut off")

    def contents(store):
        return {key: store.read(key) for key in store.keys("")}

    person, now = suggested(clinic, 1), datetime(2027, 1, 2, tzinfo=UTC)
    clinic.exclude(person, batchDays=0)
    monkeypatch.setattr("os.fsync", lambda _: None)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasures, "erase", lambda *_: 1 / 0)
        clinic.run()
    register, ends = read_register(clinic.store, "main"), []
    for writes in count():
        store = Failing(shutil.copytree(clinic.out, tmp_path / str(writes), copy_function=os.link))
        store.left = count(-writes)
        try:
            erase(store, register, (), now)
            break
        except Fault:
            assert read_register(store, "main").erasing
            erase(store, register, (), now)
            ends.append(contents(store))
    assert len(ends) > 15
    assert all(end == contents(store) for end in ends)
    assert clinic.run() == []
    assert naming(clinic.store, person) == set()


def test_nothing_trains_on_someone_who_waits_for_their_batch(clinic):
    clinic.exclude(person := suggested(clinic, 1))
    clinic.edit("pve", training={"steps": 7})
    assert clinic.run()[0].kind == "claims"
    assert naming(clinic.store, person) == set()


def test_an_erasure_that_finds_nobody_retrains_nothing_and_leaves_the_audit_whole(clinic):
    clinic.exclude("never-a-member", batchDays=0)
    assert {step.kind for step in clinic.run()} == {"claims", "cohort", "vote", "tally"}
    clinic.audit()
    [manifest] = clinic.out.glob("intake/partitions/*/*/manifest.json")
    manifest.write_text(manifest.read_text().replace('"gateShare": 0.4', '"gateShare": 0.5'))
    with pytest.raises(Breach, match="does not hold exactly"):
        clinic.audit()
    expire_snapshots(clinic.store, "main", (), keep=0)
    assert not list(clinic.out.glob("pools/*/*/*/rows/*"))


def test_an_empty_list_changes_no_step_and_taking_someone_off_in_time_erases_nothing(clinic):
    person, steps = suggested(clinic, 1), set(read_manifests(clinic.store))
    clinic.exclude()
    assert clinic.run() == []
    clinic.exclude(person)
    clinic.run()
    clinic.exclude()
    clinic.day = 40
    assert not trained(clinic.run())
    assert person in clinic.result("members/suggestions.csv")
    assert steps <= set(read_manifests(clinic.store))


def test_nothing_runs_without_the_list_and_another_ensembles_results_are_left_alone(clinic):
    person, theirs = suggested(clinic, 1), clinic.out / "results/theirs"
    manifest = shutil.copytree(clinic.out / "results/members", theirs) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"main/p3"', '"other/p3"').replace('"pve"', '"other"'))
    clinic.exclude(person, batchDays=0)
    clinic.run()
    assert {key.split("/")[-2] for key in naming(clinic.store, person)} == {"theirs", "members"}
    assert not any("/pve/" in key or "results/members" in key for key in naming(clinic.store, person))
    (clinic.folder / "exclusions.csv").unlink()
    with pytest.raises(InputError, match=r"exclusions.csv: the exclusion list cannot be read \(no such file\)"):
        clinic.run()
    clinic.edit("main", consent=None)
    with pytest.raises(InputError, match=r"put spec\.consent back"):
        clinic.run()


def test_nothing_trains_on_someone_who_was_listed_while_an_erasure_lay_interrupted(clinic, monkeypatch):
    first, second = suggested(clinic, 1), suggested(clinic, 1, in_gate=True)
    clinic.exclude(first, batchDays=0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(examples, "run", lambda _: 1 / 0)
        clinic.run()
    clinic.exclude(first, second)
    steps = clinic.run()
    assert trained(steps)["primary", 1] == 1
    kinds = [step.kind for step in steps]
    assert kinds.index("claims") < kinds.index("primary")
    assert naming(clinic.store, first) == naming(clinic.store, second) == set()
    clinic.audit()


def test_a_step_copied_in_from_another_ensemble_is_deleted_and_its_original_is_not(clinic):
    add_ensemble(clinic, "other")
    clinic.run()
    clinic.exclude("never-a-member", batchDays=0)
    clinic.run()
    theirs = clinic.store.keys("pools/other/")
    shutil.copytree(clinic.out / "pools/other/p3", clinic.out / "pools/main/copy")
    erase(clinic.store, read_register(clinic.store, "main"), (), datetime(2027, 1, 2, tzinfo=UTC))
    assert clinic.store.keys("pools/other/") == theirs
    assert not clinic.store.keys("pools/main/copy/")


def test_a_condition_that_has_moved_keeps_the_lists_of_its_new_ensemble(clinic):
    person = suggested(clinic, 1)
    add_ensemble(clinic, "other")
    clinic.edit("pve", ensemble="other")
    clinic.edit("members", minAgreement=0.9)
    clinic.run()
    clinic.exclude(person, batchDays=0)
    clinic.run()
    assert person in clinic.result("members/suggestions.csv")
    assert any(key.startswith("intake/suggested/") for key in naming(clinic.store, person))
    assert not any(key.startswith("results/members.") for key in naming(clinic.store, person))
    clinic.audit()
