"""Bad input gets one message and status 2, before anything trains."""

import re

import pytest

from support import events, message, prism, read_csv, resource, write_csv, write_manifest


def refusal(project):
    done = project.run(status=2)
    assert not {"primary", "adapter"} & {event["kind"] for event in events(done.stderr, "step started")}
    [line] = message(done).splitlines()
    return line


def change_rows(project, folder, change):
    path = project.folder / folder / "claims.csv"
    write_csv(path, [changed for row in read_csv(path) if (changed := change(row))])


def without(column):
    return lambda row: {name: value for name, value in row.items() if name != column}


def as_ndc(row):
    return row | {"code": re.sub(r"ATC-\w+-", "NDC-", row["code"])}


def last_month(row):
    return row if row["service_date"] >= "2025-12" else None


@pytest.mark.parametrize(
    ("folder", "change", "expected"),
    [
        ("claims", without("sex"), "claims/claims.csv: no column sex"),
        ("claims", as_ndc, "names the drug class ATC-C03DZ01, but"),
        ("members", as_ndc, "members: the Condition names the drug class"),
        ("members", without("diagnoses"), "diagnoses is filled in 0% of rows"),
        ("members", last_month, "far shorter than the snapshot's"),
        ("members", lambda row: row | {"code": "CPT-82197"}, "the cohort is empty"),
    ],
)
def test_unusable_claims(fresh, folder, change, expected):
    change_rows(fresh, folder, change)
    assert expected in refusal(fresh)


@pytest.mark.parametrize(
    ("name", "edit", "expected"),
    [
        ("main", {"pool": 3}, "did you mean pools?"),
        ("main", {"pools": 40}, "The largest number of pools that would work is"),
        ("members", {"claims": {"uri": "absent"}}, "absent: no such file or folder"),
        ("pve", {"late": ["CTP-90941"]}, "no code of spec.late (CTP-90941) is in the claims"),
        ("pve", {"test": ["CPT-8219"]}, "nobody in the claims has had the test (CPT-8219)"),
    ],
)
def test_unusable_manifests(fresh, name, edit, expected):
    fresh.edit(name, **edit)
    assert expected in refusal(fresh)


def test_a_manifest_can_accept_short_histories(fresh):
    change_rows(fresh, "members", lambda row: row if row["service_date"] >= "2025-08" else None)
    assert "far shorter" in prism("plan", fresh.manifest, status=2).stderr
    fresh.edit("members", acceptShortHistories=True)
    assert "members to screen" in prism("plan", fresh.manifest).stdout


def test_a_stray_late_claim_does_not_make_members_leavers(fresh):
    def cohort():
        return prism("plan", fresh.manifest).stdout.partition("ScreeningRun")[2]

    before, path = cohort(), fresh.folder / "members/claims.csv"
    write_csv(path, [*(rows := read_csv(path)), rows[0] | {"service_date": "2026-03-01"}])
    assert cohort() == before != ""


def test_a_folder_with_someone_elses_runs_is_left_alone(fresh):
    (fresh.out / "runs").mkdir(parents=True)
    assert "was not made by PRISM" in refusal(fresh)
    assert (fresh.out / "runs").exists()


@pytest.mark.parametrize(("early", "expected"), [("CPT-97802", "3 of 3 pools have too few"), ("ATC-C09", "drug class")])
def test_a_plan_for_kidney_disease_accounts_for_everyone_tested(samples, tmp_path, early, expected):
    codes = {"test": ["CPT-82043", "CPT-82044"], "early": [early], "late": ["CPT-90935", "CPT-90960", "CPT-50360"]}
    manifest = write_manifest(
        tmp_path / "kidney.yaml",
        resource("Ensemble", "main", pools=3, claims={"uri": str(samples / "desynpuf/bfd-test-b")}),
        resource("Condition", "kidney", ensemble="main", **codes),
    )
    done = prism("plan", manifest, status=2)
    tested = done.stdout.partition("86 people tested\n")[2].partition("359 people never tested")[0]
    assert sum(map(int, re.findall(r"\d+", tested))) == 86
    assert expected in done.stderr
