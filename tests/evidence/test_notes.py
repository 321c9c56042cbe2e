"""From the search for rows to the note that `prism explain` prints."""

import json
import re
import shutil
import sys

import pytest

from prism_cli.main import main
from prism_core import zones
from prism_core.errors import Breach
from prism_core.results import after_tally, before_tally, delete_results
from prism_core.steps import Step
from prism_core.store.folder import FolderStore
from prism_core.workspace import Workspace
from prism_jobs.evidence.removal import MAX_VOTES, find_removals, telling_codes, without
from prism_jobs.voting.ballots import Suggestion
from prism_jobs.voting.screening_results import first_suggested, smallest_below_bar
from prism_jobs.voting.shortlist import assign
from support import history

SIGNS, NOISE = ["CPT-1", "CPT-2", "CPT-3"], ["CPT-7", "CPT-8", "CPT-9"]
ROW = ["2025-03-04", "POS-11: Office", "NUCC-1: Nephrology", "CPT-1: <b>Panel</b>\x1b[2J", "ICD-R00: Palpitations"]
NOTE = {
    "age": 50,
    "sex": "female",
    "routeTo": None,
    "firstSuggested": "2025-11-30",
    "votes": 3,
    "eligible": 4,
    "needed": 3,
    "removal": {"rows": [ROW], "historyRows": 40, "votes": 1},
}
IDS = ["M1", "../../M2", "=1+1", "-3", "<script>"]


def signs_in(rows):
    return sum(row.event[2] in SIGNS for row in rows)


def search(histories, fires):
    asked = []

    def vote(shorter):
        asked.append(shorter)
        return [fires(rows) for rows in shorter]

    found = find_removals(histories, telling_codes(histories, [history(*NOISE)] * 20), 5, vote)
    assert len(asked) <= MAX_VOTES
    assert all(len(rows) >= 5 for batch in asked for rows in batch)
    return found


def test_a_redundant_lead_up_is_found_as_a_set_and_without_the_rows_around_it():
    histories = [history(*NOISE * 5, *(SIGNS + NOISE) * repeats) for repeats in (2, 4)]
    for rows, removals in zip(histories, search(histories, lambda rows: signs_in(rows) >= 3), strict=True):
        assert 1 < len(removals) <= 3
        assert all(signs_in(without(rows, places)) < 3 for places in removals)
        assert len(removals[0]) == signs_in([rows[place] for place in removals[0]]) == signs_in(rows) - 2


def test_a_code_that_the_sample_of_fires_lacked_is_searched_like_any_other():
    rows = history(*["CPT-1"] * 6, "CPT-2")
    assert find_removals([rows], {"CPT-2": 1}, 5, lambda asked: ["CPT-2" in str(x) for x in asked]) == [[[6]]]


def test_old_rows_that_the_model_does_not_heed_come_back():
    rows = history(*SIGNS * 4, *NOISE * 8, *SIGNS, *NOISE)
    [[smallest, *_]] = search([rows], lambda rows: signs_in(rows[-10:]) > 0)
    assert smallest == [36, 37, 38]


def test_nothing_is_found_where_the_model_always_fires_or_no_row_can_go():
    assert search([history(*(SIGNS + NOISE) * 4), history(*SIGNS * 2)[:5]], lambda rows: True) == [[], []]


def test_a_note_takes_the_fewest_rows_that_bring_the_count_below_the_bar():
    tried = [
        {"ticket": ticket, "rows": [ROW] * rows, "historyRows": 40, "votes": votes}
        for ticket, rows, votes in ((1, 9, 0), (1, 5, 2), (1, 2, 3), (2, 4, 3))
    ]
    assert smallest_below_bar(tried, {1: 3, 2: 3}) == {1: {"rows": [ROW] * 5, "historyRows": 40, "votes": 2}}


def test_a_few_of_a_hundred_pools_do_all_the_searching():
    fired = [[pool for pool in range(100) if pool != ticket % 100] for ticket in range(1000)]
    wanted = assign([Suggestion(ticket, "", None, 50, "", pools, 99, 75) for ticket, pools in enumerate(fired)])
    assert len(wanted) == 2
    assert all(pool in fired[ticket] for pool, tickets in wanted.items() for ticket in tickets)


def tally(store, run, files, mode="Screen", condition="pve"):
    params = {"run": run, "mode": mode, "condition": condition}
    folder, lists = f"results/{run}/", zones.suggested_for(condition)
    step = Step(kind="tally", id=str(len(store.keys(""))), owner=run, params=params, folder=folder, consults=lists)
    work = Workspace(step, store, store.scratch / run / step.id)
    for name, text in files.items():
        work.output(name).write_text(text)
    return work


@pytest.fixture
def explain(tmp_path, monkeypatch, capsys):
    notes = dict.fromkeys(IDS, NOTE) | {"M5": NOTE | {"removal": None}}
    about = {"run": "members", "tests": ["Ratio (CPT-82197)"], "asOf": "2025-12-31", "searched": True, "notes": notes}
    store = FolderStore(tmp_path / "out")
    tally(store, "members", {"notes.json": json.dumps(about)}).finish({})
    tally(store, "old", {"suggestions.csv": ""}).finish({})
    tally(store, "evaluation", {}, "Evaluate").finish({})
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["prism", "explain", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return command


def test_a_note_has_fixed_words_and_users_text_stays_text(explain, tmp_path):
    for number, patient in enumerate([*IDS, "'=1+1"]):
        status, text, _ = explain("members", patient, "--out", "out", "--html", f"{number}.html")
        page = (tmp_path / f"{number}.html").read_text()
        assert status == 0
        for shown in (text, page):
            words = " ".join(shown.split())
            assert "3 of 4 independent models" in words and "Then 1 of 4 wrote the test" in words
            assert not re.search("diagnos|probab|likel|pve|\x1b", shown)
        assert not re.search("<script|<b>|src=|href=", page)
    assert "No small set of rows was found" in explain("members", "M5", "--out", "out")[1]
    assert "would be overwritten" in explain("members", "M1", "--out", "out", "--html", "1.html")[2]


def test_anyone_else_gets_one_answer_and_no_page(explain, tmp_path):
    [(status, text, _)] = {explain("out/results/members", name, "--html", "no.html") for name in ("M6", "m1", "", "..")}
    assert (status, text, (tmp_path / "no.html").exists()) == (2, "", False)


def test_fetched_results_are_found_by_name_or_by_folder(explain, tmp_path):
    expected = explain("members", "M1", "--out", "out")
    for folder in ("results/members", "fetched"):
        shutil.copytree(tmp_path / "out/results/members", tmp_path / folder)
    assert (
        explain("members", "M1") == explain("fetched", "M1") == explain("members", "M1", "--out", "fetched") == expected
    )
    assert "no results of other" in explain("other", "M1", "--out", "fetched")[2]
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    assert "no results of other" in explain("other", "M1")[2]


def test_results_without_sound_notes_say_why(explain, tmp_path):
    assert "wrote no notes" in explain("old", "M1", "--out", "out")[2]
    assert "is an evaluation" in explain("evaluation", "M1", "--out", "out")[2]
    (path := tmp_path / "out/results/members/notes.json").write_text("{}")
    assert "is not the file that its manifest records" in explain("members", "M1", "--out", "out")[2]
    path.unlink()
    assert "notes.json is missing" in explain("members", "M1", "--out", "out")[2]


def test_first_suggested_spans_runs_and_outlasts_their_files_but_not_their_deletion(tmp_path):
    store = FolderStore(tmp_path)

    def screened(run, as_of, *patients, condition="pve"):
        listed = "patient_id,as_of\n" + "".join(f"{patient},{as_of}\n" for patient in patients)
        tally(store, run, {"suggestions.csv": listed}, condition=condition).finish({})

    def dates():
        before_tally(store, "results/april/")
        return list(first_suggested("abcde", "2025-04", tally(store, "april", {}).consult()).values())

    screened("january", "2025-01", "a")
    after_tally(store, "january")
    store.delete("results/january/")
    screened("april", "2025-02", "a", "b")  # nothing has copied this one, and it is about to be moved aside
    screened("other", "2025-01", "c", condition="tsd")
    screened("later", "2025-09", "d")
    screened("edited", "2025-01", "e")
    store.write("results/edited/suggestions.csv", b"patient_id,as_of\ne,1999\n")
    assert dates() == ["2025-01", "2025-02", "2025-04", "2025-04", "2025-04"]
    delete_results(store, "january", "pve")
    assert dates()[:2] == ["2025-02", "2025-02"]
    store.write(store.keys(zones.SUGGESTED)[0], b"changed")
    with pytest.raises(Breach, match="was changed"):
        dates()
