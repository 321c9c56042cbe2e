"""Extraction and drawing, against the truth of the synthetic world."""

from collections import Counter
from statistics import mean
from typing import get_args

import pytest

from prism_cli.main import World
from prism_core.resources.condition import Definition
from prism_core.resources.ensemble import Synthetic
from prism_jobs.claims.database import connect, first
from prism_jobs.claims.intake import read_claims
from prism_jobs.claims.timelines import assign_pools, select_timelines
from prism_jobs.examples.clues import clues_of
from prism_jobs.examples.drawing import Drawer
from prism_jobs.examples.extraction import extract
from prism_jobs.examples.marking import Marker
from prism_jobs.examples.step import with_grafts
from prism_jobs.synth.worlds import WORLDS, signals_in
from prism_jobs.synth.writing import write_world
from support import PVE, TSD, prism, read, read_csv


def timelines(folder, scratch):
    with connect(scratch) as db:
        read_claims(db, str(folder), scratch)
        assign_pools(db, 1, 0)
        names = dict(db.execute("SELECT patient, patient_id FROM patients").fetchall())
        return {names[timeline.patient]: timeline for timeline in select_timelines(db, "true")}


@pytest.mark.parametrize(("folder", "codes"), [("pve", PVE), ("claims", TSD)])
def test_three_code_sets_recover_the_planted_arcs(untrained, tmp_path, folder, codes):
    truth = {row["patient_id"]: row["arc"] for row in read_csv(untrained.folder / folder / "truth.csv")}
    marker, found = Marker(Definition(**codes)), Counter()
    for patient, timeline in timelines(untrained.folder / folder, tmp_path).items():
        _, examples, reason = extract(timeline, marker)
        found[reason] += 1
        if examples:
            assert examples[0].kind == truth.get(patient, "CARRIER").replace("CARRIER", "UNTESTED")
    assert set(found) <= {None, "too little history"}
    assert found[None] > 0.97 * found.total()


def test_cases_and_controls_are_drawn_with_like_lengths_and_dates(untrained, tmp_path):
    marker, everyone = Marker(Definition(**PVE)), list(timelines(untrained.folder / "pve", tmp_path).values())
    examples = with_grafts([example for timeline in everyone for example in extract(timeline, marker).examples])
    drawer = Drawer(dict(everyone), examples, marker, "seed")
    drawn = [sample for update in range(600) for sample in drawer.batch(update, 2, 2)]
    cases, controls = ([s for s in drawn if s.control is control] for control in (False, True))
    lengths = [mean(branch.cut for s in side for branch in s.branches) for side in (cases, controls)]
    assert lengths[1] == pytest.approx(lengths[0], rel=0.15)
    years = [[s.history[-1].day.year for s in side] for side in (cases, controls)]
    assert mean(years[1]) == pytest.approx(mean(years[0]), abs=0.5)
    assert max(years[0]) == max(years[1]) == 2030
    assert all("CPT-82197" in branch.rows[0].event[2] for s in cases for branch in s.branches)
    assert not any("CPT-82197" in str(s) for s in controls)
    assert not any("CPT-82197" in str(s.history) for s in cases)
    assert drawer.batch(5, 2, 6) == drawer.batch(5, 2, 6) != drawer.batch(6, 2, 6)


def world_of(name, patients, folder):
    write_world(folder, name, patients, 1, folder)
    truth = {row["patient_id"]: row["arc"] for row in read_csv(folder / "truth.csv")}
    return [(patient, truth.get(patient), timeline) for patient, timeline in timelines(folder, folder).items()]


def test_clues_are_the_lead_up_and_next_to_nothing_where_there_is_none(tmp_path):
    def clues(name):
        marker, groups = Marker(Definition(**PVE)), {"GOOD": [], "NOPE": [], "UNTESTED": []}
        for _, _, timeline in world_of(name, 1000, tmp_path / name):
            for example in extract(timeline, marker).examples[:1]:
                groups[example.kind.replace("BAD", "GOOD")].append(timeline.rows[: example.pivot])
        return clues_of(*groups.values())

    assert clues("look-alikes") >= {"ICD-R25.2", "CPT-84132", "CPT-93785", "ICD-I15.9", "ICD-M62.81"}
    assert len(clues("no-signal") or ()) <= 2


@pytest.mark.parametrize("name", ["look-alikes", "order-tempo"])
def test_the_rule_of_a_hard_world_tells_carriers_from_people_with_as_many_signals(tmp_path, name):
    world, signals = WORLDS[name], {"CARRIER": [], "LOOKALIKE": []}
    for _, arc, timeline in world_of(name, 1000, tmp_path):
        signals.get(arc, []).append(signals_in(timeline.rows, world.disease))
    assert all(map(world.rule, signals["CARRIER"]))
    assert not any(map(world.rule, signals["LOOKALIKE"]))
    assert min(map(len, signals["CARRIER"])) == min(map(len, signals["LOOKALIKE"])) >= 5


def test_the_spurious_pattern_marks_cases_in_the_first_of_five_pools_and_only_controls_elsewhere(tmp_path):
    marked = {(p, arc) for p, arc, timeline in world_of("bad-pool", 600, tmp_path) if "CPT-94760" in str(timeline.rows)}
    with connect(tmp_path) as db:
        found = {(first(db, "SELECT pool_draw(?) % 5 = 0", patient)[0], arc) for patient, arc in marked}
    assert found == {(True, "GOOD"), (True, "BAD"), (False, "NOPE"), (False, "LOOKALIKE")}


def test_every_world_can_be_named_in_a_manifest_and_on_the_command_line():
    assert set(WORLDS) == set(get_args(Synthetic.model_fields["world"].annotation)) == set(World)


def test_a_seed_gives_the_same_world_and_nothing_is_overwritten(untrained, tmp_path):
    prism("synth", "--out", tmp_path / "again", "--patients", 300, "--seed", 8)
    for path in (untrained.folder / "members").iterdir():
        assert (tmp_path / "again" / path.name).read_bytes() == path.read_bytes()
    assert "already holds data" in prism("synth", "--out", tmp_path / "again", status=2).stderr


def test_planting_keeps_every_row_of_the_background(samples, tmp_path):
    prism("synth", "--out", tmp_path / "planted", "--background", samples / "tuva/demo-2023")
    (before, tables), (after, planted) = (
        read(samples / "tuva/demo-2023", tmp_path),
        read(tmp_path / "planted", tmp_path),
    )
    assert after["rows"] == before["rows"] + len(read_csv(tmp_path / "planted/marks.csv"))
    carriers = {row["patient_id"] for row in read_csv(tmp_path / "planted/truth.csv")}
    assert all(planted[patient] == table for patient, table in tables.items() if patient not in carriers)
