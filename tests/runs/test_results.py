"""What a finished run on default settings leaves behind."""

import json
import re

from prism_jobs.report.cells import as_text
from support import events, prism, read_csv


def test_models_fire_on_cases_from_other_pools_and_not_on_controls(trained):
    evaluation = json.loads((trained.out / "results/evaluation/evaluation.json").read_text())
    votes, agreement = evaluation["votes"], evaluation["agreement"]
    rates = {group: {kind: c["fired"] / max(c["asked"], 1) for kind, c in votes[group].items()} for group in votes}
    assert min(rates["outOfPool"][kind] for kind in ("GOOD", "BAD", "FAKE")) > 0.85
    assert rates["outOfPool"]["NOPE"] < 0.03
    assert max(rates["leadUpStripped"].values()) < 0.15
    assert rates["adapterOff"]["GOOD"] < 0.5
    assert evaluation["pools"] == 3
    for kind, levels in agreement.items():
        assert votes["outOfPool"][kind] == {"fired": levels[1] + 2 * levels[2], "asked": 2 * sum(levels)}
        assert votes["inPool"][kind]["asked"] == sum(levels) > 0


def test_the_suggestions_are_the_untested_carriers(trained):
    truth = read_csv(trained.folder / "members/truth.csv")
    carriers = {row["patient_id"] for row in truth if row["arc"] == "CARRIER"}
    clinics = {row["patient_id"]: row["route_to"] for row in read_csv(trained.folder / "members/members.csv")}
    suggested = {row["patient_id"] for row in trained.suggestions()}
    assert len(suggested & carriers) >= 0.75 * len(carriers) > 0
    assert len(suggested - carriers) <= 2
    assert not suggested & ({row["patient_id"] for row in truth} - carriers), "the tested are left out"
    for row in trained.suggestions():
        assert ",".join(row) == "patient_id,condition,test,votes,eligible,as_of,route_to,first_suggested"
        day = "2025-12-31"
        assert list(row.values())[1:] == ["pve", "CPT-82197", "2", "2", day, clinics[row["patient_id"]], day]


def test_each_tested_patient_counts_once_at_a_bar_and_only_the_reserve_certifies(trained):
    evaluation = json.loads((trained.out / "results/evaluation/evaluation.json").read_text())
    census = trained.plan().result_of("census", "pve").facts
    [bar], everyone = evaluation["bars"], [*census["pools"], census["reserve"]]
    assert bar["carriers"]["of"] == sum(part["GOOD"] + part["BAD"] for part in everyone)
    assert bar["falseSuggestions"]["of"] == sum(part["NOPE"] for part in everyone)
    assert bar["reserve"]["of"] == evaluation["certification"]["controls"] == census["reserve"]["NOPE"] > 0
    assert evaluation["certification"]["moreControls"] >= 299 - census["reserve"]["NOPE"]
    for found in (bar, *bar["baselines"].values()):
        assert found["carriers"]["low"] > 0.7 and found["falseSuggestions"]["high"] < 0.1


def test_a_note_shows_the_planted_lead_up_and_the_votes_without_it(trained):
    notes = json.loads((trained.out / "results/members/notes.json").read_text())["notes"]
    planted = {tuple(mark.values())[:3] for mark in read_csv(trained.folder / "members/marks.csv")}
    removals = {patient: note["removal"] for patient, note in notes.items() if note["removal"]}
    rows = [(patient, row[0], row[3].partition(":")[0]) for patient in removals for row in removals[patient]["rows"]]
    assert len(removals) >= 0.8 * len(notes)
    assert all(removal["votes"] < 2 for removal in removals.values())
    assert sum(row in planted for row in rows) > 0.75 * len(rows)
    text = prism("explain", "members", next(iter(removals)), "--out", trained.out).stdout
    assert "2 of 2 independent models" in text and "(CPT-82197)" in text and rows[0][1] in text


def test_everyone_in_the_claims_is_screened_or_counted(trained):
    facts = json.loads((trained.out / "results/members/manifest.json").read_text())["facts"]
    members = read_csv(trained.folder / "members/members.csv")
    assert facts["screened"] + sum(facts["leftOut"].values()) == len(members)
    assert facts["leftOut"]["died"] == sum(bool(member["death_date"]) for member in members)
    assert facts["leftOut"]["died"] + facts["leftOut"]["no longer a member"] == sum(
        member["coverage_end"] < "2025-12-31" for member in members
    )


def test_the_reports_need_nothing_from_elsewhere(trained):
    evaluation, members = (
        (trained.out / f"results/{run}/report.html").read_text() for run in ("evaluation", "members")
    )
    for heading in ("Firing grid", "Agreement", "Out of pool", "In pool", "Adapter off", "Lead-up stripped"):
        assert heading in evaluation
    assert f"suggested for {len(trained.suggestions())} members" in members
    for page in (evaluation, members):
        assert "not clinically validated" in page
        assert not re.search(r'<script|(src|href)="(?!data:|#)', page)


def test_off_a_terminal_the_log_is_json_and_the_summary_says_where_results_are(trained):
    assert all(json.loads(line)["event"] for line in trained.first_run.stderr.splitlines())
    assert len(events(trained.first_run.stderr, "gate passed")) == 3
    for name in ("members/suggestions.csv", "evaluation/evaluation.json", "evaluation/report.html"):
        assert str(trained.out / "results" / name) in trained.first_run.stdout


def test_the_audit_passes(trained):
    assert "3 disjoint pools" in prism("audit", trained.out).stdout


def test_a_spreadsheet_runs_no_cell():
    assert list(map(as_text, ["=1+1", "@a", "+1", "-1+1", "-1001", "M1"])) == [
        "'=1+1",
        "'@a",
        "'+1",
        "'-1+1",
        "-1001",
        "M1",
    ]
