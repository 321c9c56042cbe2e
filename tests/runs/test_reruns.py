"""Killing, repeating and refreshing runs."""

import json
from collections import Counter

import psutil

from prism_cli import runner
from prism_cli.display import Display
from prism_core.resources.loading import load
from prism_core.store import open_store
from runs.running import rerun, start, wait_for
from support import events, message, prism, read_csv, write_csv

SCREENING = {"cohort", "vote", "shortlist", "search", "redact", "recount", "tally"}


def kinds(log):
    return Counter(event["kind"] for event in events(log))


def test_a_run_killed_at_every_stage_ends_as_an_unbroken_one(killed_run, trained):
    fresh, _ = killed_run()
    assert fresh.weights() == trained.weights()
    assert fresh.suggestions() == trained.suggestions()
    for kind in ("primary", "adapter"):
        manifests = fresh.out.glob(f"pools/*/*/*/{kind}/*/manifest.json")
        assert any(json.loads(path.read_text())["facts"]["resumedAt"] > 0 for path in manifests)
    assert not [*fresh.out.rglob("checkpoint"), *fresh.out.rglob("runs"), *fresh.out.glob(".scratch")]
    prism("audit", fresh.out)


def test_a_second_run_on_one_folder_is_turned_away_and_a_dead_worker_is_a_fault(fresh):
    process = start(fresh)
    wait_for(process, "step started", "primary")
    assert "in use by another prism run" in message(fresh.run(status=2))
    for worker in psutil.Process(process.pid).children():
        worker.kill()
    assert "died with status -9" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    prism("audit", fresh.out)


def test_running_again_unchanged_does_no_work(project):
    def state():
        return {path: path.stat().st_mtime_ns for path in project.out.glob("*/**/*")}

    before, done = state(), project.run()
    assert (done.stderr, state()) == ("", before)
    assert "Nothing to do" in done.stdout


def test_a_second_condition_with_a_test_of_two_codes_trains_adapters_only(second_condition):
    project, log = second_condition()
    assert set(kinds(log)) == {"census", "examples", "adapter", "gate"} | SCREENING
    carriers = {row["patient_id"] for row in read_csv(project.folder / "claims/truth.csv") if row["arc"] == "CARRIER"}
    suggested = {row["patient_id"] for row in project.suggestions("tsd")}
    assert len(suggested & carriers) > 0.75 * len(carriers | suggested)


def test_three_monthly_screenings_retrain_nothing_and_keep_all_three_lists(project):
    rows, weights = read_csv(project.folder / "members/claims.csv"), project.weights()
    (project.folder / "members/codes.csv").unlink()  # the snapshot's descriptions serve
    for month in ("2025-11", "2025-12"):
        write_csv(project.folder / "members/claims.csv", [row for row in rows if row["service_date"] < month])
        with (project.folder / "claims/claims.csv").open("a") as claims:
            claims.write(f"new,1950,male,{month}-01,CPT-99213,,,,,,\n")
        assert set(kinds(rerun(project).stderr)) == SCREENING
    lists = [read_csv(path) for path in project.out.glob("results/members*/suggestions.csv")]
    assert sorted(rows[0]["as_of"] for rows in lists) == ["2025-10-31", "2025-11-30", "2025-12-31"]
    october, november, _ = sorted(lists, key=lambda rows: rows[0]["as_of"])
    before = {row["patient_id"] for row in october}
    assert before & {row["patient_id"] for row in november}
    for row in november:
        assert row["first_suggested"] == ("2025-10-31" if row["patient_id"] in before else "2025-11-30")
    assert project.weights() == weights
    prism("audit", project.out)


def test_a_run_on_s3_makes_a_deleted_list_again_and_leaves_no_version_of_its_prompts(project, bucket, minio, tmp_path):
    expected, store = (project.out / "results/members/suggestions.csv").read_bytes(), open_store(bucket)
    for path in project.out.glob("*/**/*"):
        if path.is_file() and path.name != "suggestions.csv":
            store.upload(str(path.relative_to(project.out)), path)
    runner.run(load([project.manifest]), bucket, tmp_path / "scratch", Display())
    assert store.read("results/members/suggestions.csv") == expected
    versions = minio.client.list_object_versions(Bucket=store.bucket)
    assert not [item for item in versions["Versions"] + versions.get("DeleteMarkers", []) if "runs/" in item["Key"]]
    prism("audit", bucket)
