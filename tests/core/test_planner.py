"""The planner is pure, so these tests finish its steps with made-up manifests."""

import copy
from collections import Counter
from datetime import UTC, datetime

import pytest

from prism_core.manifests import Manifest
from prism_core.planner import plan
from prism_core.resources.loading import load
from prism_core.steps import VOTING, digest_of, may_read
from support import PVE, TSD, resource, write_manifest

PASS = {"cases": {"fired": 19, "asked": 20}, "controls": {"fired": 0, "asked": 50}}
FAIL = {"cases": {"fired": 20, "asked": 20}, "controls": {"fired": 2, "asked": 50}}
START = {
    "main": resource("Ensemble", "main", pools=4, claims={"uri": "claims"}),
    "pve": resource("Condition", "pve", ensemble="main", **PVE),
    "members": resource("ScreeningRun", "members", condition="pve", mode="Screen", minAgreement=0.5),
}


class World:
    def __init__(self, folder):
        self.path, self.resources, self.manifests = folder / "prism.yaml", copy.deepcopy(START), {}
        self.edition, self.refusal, self.failing, self.changed_pools = "january", None, set(), set()
        self.searchers, self.removals = [], 1

    def settle(self):
        """Finish steps until none is ready, and count them by kind."""
        resources, self.steps = load([write_manifest(self.path, *self.resources.values())]), []
        while (current := plan(resources, self.manifests, {"members": self.edition})).ready:
            for step in current.ready.values():
                self.steps.append(step)
                self.manifests[step.folder] = self.manifest(step)
        self.manifests = {folder: m for folder, m in self.manifests.items() if "runs/" not in folder}
        self.plan = current
        return Counter(step.kind for step in self.steps)

    def manifest(self, step):
        outputs = {step.folder + name: digest_of([step.id, name]) for name in ("train.parquet", "gate.parquet")}
        for export, folder in step.exports.items():
            if export == "prompts":
                pools = range(self.resources["main"]["spec"]["pools"])
                outputs |= {f"{folder}steered/{pool}.parquet": step.id for pool in pools}
            else:
                rows = digest_of([export, step.params, export in self.changed_pools])
                outputs |= {folder + "train.parquet": rows, folder + "gate.parquet": rows}
        facts = {"refusal": self.refusal, "pretrained": False, **(FAIL if step.pool in self.failing else PASS)}
        facts |= {"searchers": self.searchers, "prompts": self.removals}
        fields = step.model_dump(include={"kind", "id", "pool", "folder", "params"})
        return Manifest(
            **fields, recipe=1, inputs=step.inputs, outputs=outputs, facts=facts, finished=datetime.now(UTC), seconds=0
        )


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


RUN = {"cohort": 1, "vote": 4, "shortlist": 1, "tally": 1}
ADAPTERS = {"adapter": 4, "gate": 4}


def test_a_first_run_does_each_step_once_and_a_second_none(world):
    assert world.settle() == {"claims": 1, "census": 1, "partition": 1, "primary": 4, "examples": 4} | ADAPTERS | RUN
    assert world.settle() == {}


@pytest.mark.parametrize(
    ("name", "edit", "redone"),
    [
        ("members", {"minAgreement": 1}, RUN),
        ("pve", {"gate": {"minFireRate": 0.8}}, RUN),
        ("pve", {"training": {"steps": 9}}, ADAPTERS | RUN),
        ("pve", {"late": ["CPT-90935"]}, {"census": 1, "examples": 4} | ADAPTERS | RUN),
        ("pve", {"test": ["cpt-82197", "CPT-82197"]}, {}),
        ("main", {"claims": {"uri": "./claims/"}}, {}),
        ("main", {"training": {"seed": 1}}, {"primary": 4} | ADAPTERS | RUN),
    ],
)
def test_an_edit_redoes_exactly_what_it_affects(world, name, edit, redone):
    world.settle()
    world.resources[name]["spec"] |= edit
    assert world.settle() == redone


def test_refreshed_claims_are_screened_and_train_nothing(world):
    world.settle()
    world.edition = "february"
    assert world.settle() == RUN


def test_a_second_condition_shares_the_primaries(world):
    world.settle()
    world.resources["tsd"] = resource("Condition", "tsd", ensemble="main", **TSD)
    assert world.settle() == {"census": 1, "examples": 4} | ADAPTERS


def test_a_new_snapshot_retrains_only_the_pools_that_changed(world):
    world.settle()
    world.resources["main"]["spec"]["claims"]["revision"], world.changed_pools = "2", {"1"}
    world.settle()
    assert {step.pool for step in world.steps if step.kind in ("primary", "adapter")} == {"main/p4/1"}


def test_another_number_of_pools_is_a_new_partition_and_going_back_reuses_the_old(world):
    world.settle()
    world.resources["main"]["spec"]["pools"] = 11
    assert world.settle()["primary"] == 11
    assert all("/p11/" in key for step in world.steps for key in step.inputs if key.startswith("pools/"))
    world.resources["main"]["spec"]["pools"] = 4
    assert world.settle() == RUN


@pytest.mark.parametrize(
    ("removals", "edit", "redone"),
    [
        (5, {}, RUN | {"search": 2, "redact": 1, "recount": 4}),
        (0, {}, RUN | {"search": 2, "redact": 1}),
        (5, {"explain": False}, {"cohort": 1, "vote": 4, "tally": 1}),
        (5, {"mode": "Evaluate"}, {"cohort": 1, "vote": 4, "baseline": 1, "tally": 1}),
    ],
)
def test_a_run_takes_only_the_rounds_that_have_work_and_is_then_finished(world, removals, edit, redone):
    world.settle()
    world.edition, world.searchers, world.removals = "february", [0, 2], removals
    world.resources["members"]["spec"] |= edit
    assert world.settle() == redone
    assert world.settle() == {}


def test_a_reserve_takes_nobody_from_a_synthetic_pool_and_without_one_no_step_names_it(world):
    world.resources["main"]["spec"]["claims"] = {"synthetic": {"patientsPerPool": 900}}
    world.edition = None
    world.settle()
    assert not any("reserveShare" in step.params for step in world.steps)
    world.resources["main"]["spec"]["reserveShare"] = 0.1
    world.settle()
    params = {step.kind: step.params for step in world.steps}
    assert params["claims"]["source"] == params["cohort"]["edition"]
    assert params["claims"]["source"]["synthetic"]["patients"] == 4000


def test_no_step_reads_outside_its_zone_and_training_never_reads_the_gate_slice(world):
    world.searchers = [1]
    world.settle()
    for step in world.steps:
        assert all(may_read(step.kind, step.pool, key) for key in step.inputs)
        if step.kind in ("primary", "adapter"):
            assert all(
                list(step.reads[role].files) == ["train.parquet"] for role in {"rows", "examples"} & set(step.reads)
            )


def test_a_pool_is_not_shown_its_own_members(world):
    world.searchers = [1]
    world.settle()
    for step in (step for step in world.steps if step.kind in VOTING):
        others = {f"steered/{pool}.parquet" for pool in range(4) if step.pool != f"main/p4/{pool}"}
        assert set(step.reads["prompts"].files) == others


def test_a_refused_census_trains_nothing(world):
    world.refusal = "too few examples"
    assert world.settle() == {"claims": 1, "census": 1}
    assert [str(failure) for failure in world.plan.failures] == ["too few examples"]


def test_a_failed_gate_trains_on_to_the_cap_and_then_stops_the_run(world):
    world.failing = {"main/p4/2"}
    done = world.settle()
    assert (done["adapter"], done["vote"], done["tally"]) == (3 + 6, 0, 0)
    assert "pool 2 fired on 20 of 20 case prompts and 2 of 50 control prompts" in str(world.plan.failures[0])


def test_min_pools_lets_the_rest_vote_and_the_failed_adapter_never(world):
    world.failing = {"main/p4/2"}
    world.resources["pve"]["spec"]["minPools"] = 3
    assert world.settle()["tally"] == 1
    assert [step.pool for step in world.steps if step.kind == "vote"] == ["main/p4/0", "main/p4/1", "main/p4/3"]
