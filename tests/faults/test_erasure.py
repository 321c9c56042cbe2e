"""Consent on a cluster. Claims, pools' rows and cohorts are real, and are made with each step's own credentials."""

import hashlib
from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest

from prism_cli.auditing import show_audit
from prism_core.consent.register import Batch, read_register, write_register
from prism_core.errors import Breach
from prism_jobs.execute import MODULES
from prism_operator.kube import condition_of
from rig import node
from rig.processes import until
from rig.steps import pretend, vote_on_odd_histories

CLAIMS = {"synthetic": {"patientsPerPool": 100, "seed": 1}}


@pytest.fixture
def clinic(scene, monkeypatch):
    def work(workspace):
        if (kind := workspace.step.kind) in ("claims", "census", "partition", "cohort", "tally"):
            return import_module(f"prism_jobs.{MODULES[kind]}").run(workspace)
        return (vote_on_odd_histories if kind == "vote" else pretend)(workspace)

    monkeypatch.setattr(node, "pretend", work)
    for name, value in scene.cluster.minio.environment.items():
        monkeypatch.setenv(name, value)
    exclude(scene)
    consent = {"exclusions": f"{scene.cluster.uri}/uploads/{scene.name}"}
    scene.ensemble(claims=CLAIMS, gateShare=0.4, consent=consent, deletionPolicy="Delete")
    scene.condition(gate={"minCases": 1, "minControls": 1})
    return scene


def exclude(scene, *patients):
    scene.store.write(f"uploads/{scene.name}/list.csv", "\r\n".join(["patient_id", *patients]).encode())


def screen(scene, suffix):
    scene.run(name := f"{scene.name}-{suffix}", engine="builtin", explain=False, deletionPolicy="Delete")
    return name


def screened(scene, name):
    scene.reaches("ScreeningRun", "Succeeded", name=name)
    return [line.partition(",")[0] for line in scene.suggestions(name).splitlines()[1:]]


def of_pool(pool, patients):
    return next(each for each in patients if int(hashlib.sha256(each.encode()).hexdigest()[:15], 16) % 3 == pool)


def erasure(scene):
    return scene.cluster.get("Ensemble", scene.name)["status"].get("erasure", {})


def let_days_pass(scene, days):
    scene.cluster.operator.stop()
    register = read_register(scene.store, scene.name)
    stage = "erasing" if register.erasing else "waiting"
    batch = Batch(people=register.pending, since=datetime.now(UTC) - timedelta(days))
    write_register(scene.store, register.model_copy(update={stage: batch}))
    scene.cluster.restart_operator()


def holding(role):
    return lambda pod: node.running() if pod.role == role else None


def test_runs_drop_someone_at_once_and_old_models_serve_until_their_pool_has_retrained(clinic, tmp_path):
    scene = clinic
    everyone = screened(scene, first := screen(scene, "first"))
    person, late = of_pool(1, everyone), of_pool(2, everyone)
    old = scene.reaches("Condition", "Ready")["serving"]
    scene.work_done()

    exclude(scene, person)
    scene.script(holding("vote"))
    second = screen(scene, "second")
    scene.has_pod("vote")
    exclude(scene, person, late)
    scene.cluster.restart_operator()  # which reads the lists, as each sweep does
    until(lambda: erasure(scene)["pending"] == 2)
    scene.script(holding("gate"))
    assert screened(scene, second) == [each for each in everyone if each not in (person, late)]
    assert scene.work_done() == {"cohort": 1, "vote": 3, "tally": 1}

    exclude(scene, person)
    let_days_pass(scene, 15)
    assert scene.reaches("Condition", "Gating")["serving"] == old
    assert person not in screened(scene, screen(scene, "during"))
    assert scene.store.keys(old["snapshot"])
    scene.script(lambda pod: None)
    until(lambda: "erased" in erasure(scene))
    assert {step.pool for step in scene.node.done if step.kind in ("primary", "adapter")} == {f"{scene.name}/p3/1"}
    new = scene.reaches("Condition", "Ready")["serving"]
    assert [a == b for a, b in zip(old["gates"], new["gates"], strict=True)] == [True, False, True]
    assert not scene.store.keys(old["snapshot"])
    assert screened(scene, first) == [each for each in everyone if each != person]
    assert screened(scene, screen(scene, "after")) == screened(scene, first)
    show_audit(scene.cluster.uri, tmp_path)
    assert person not in scene.cluster.kubectl("get", "prism,jobs,events", "-A", "-o", "yaml")
    assert person not in scene.cluster.operator.log.read_text()


def test_a_missed_deadline_is_shown_and_the_erasure_then_waits_for_no_model_or_run(clinic, tmp_path):
    scene = clinic
    old = scene.reaches("Condition", "Ready")["serving"]
    scene.script(lambda pod: holding("vote")(pod) or holding("primary")(pod))
    exclude(scene, of_pool(0, (f"M1-{number:07d}" for number in range(50))))
    run = screen(scene, "slow")
    scene.has_pod("vote")

    kept = scene.store.read(key := f"uploads/{scene.name}/list.csv")
    scene.store.delete(key)
    scene.cluster.restart_operator()
    scene.reaches("Ensemble", "NoExclusionList", "no such file")
    scene.reaches("ScreeningRun", "InvalidEnsemble", "no such file", name=run)
    let_days_pass(scene, 31)
    status = scene.reaches("Ensemble", "ErasureOverdue", "no such file")
    assert (status["erasure"]["overdue"], condition_of({"status": status}, "Stalled")["status"]) == (True, "True")
    with pytest.raises(Breach, match="has not ended"):
        show_audit(scene.cluster.uri, tmp_path)

    scene.store.write(key, kept)
    scene.reaches("ScreeningRun", "Erased", name=run)
    until(lambda: "missed" in erasure(scene))
    assert "serving" not in scene.cluster.get("Condition", scene.name)["status"]
    assert not scene.store.keys(old["snapshot"])
    assert not scene.leftovers(run)
    show_audit(scene.cluster.uri, tmp_path)
    scene.script(lambda pod: None)
    assert scene.reaches("Condition", "Ready")["serving"]["gates"][1:] == old["gates"][1:]


def test_what_keeps_an_erasure_from_ending_is_in_the_status_and_stops_no_run(clinic):
    scene = clinic
    scene.reaches("Condition", "Ready")
    scene.store.write(key := f"results/{scene.name}-edited/suggestions.csv", b"who,votes\n")
    exclude(scene, "never-a-member")
    scene.edit("Ensemble", consent={"batchDays": 0})
    scene.reaches("Ensemble", "WriteRefused", f"{key} was edited")
    assert screened(scene, screen(scene, "meanwhile"))
    scene.store.delete(key)
    until(lambda: "erased" in erasure(scene))
    scene.reaches("Ensemble", "Ready")
