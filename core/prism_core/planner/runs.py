"""The steps of one ScreeningRun."""

from typing import Any

from prism_core import zones
from prism_core.consent.register import as_reads
from prism_core.manifests import Manifest
from prism_core.planner.state import Plan, Steered
from prism_core.planner.training import mapping_of, source_of
from prism_core.resources.condition import ConditionSpec
from prism_core.resources.ensemble import Claims
from prism_core.resources.screening_run import ScreeningRun
from prism_core.steps import RECIPES, Artifact, Kind, Step, make_step

_HANDS_OUT: dict[Kind, str] = {"cohort": "prompts", "shortlist": "wanted", "redact": "prompts"}


def cohort_step(
    run: ScreeningRun,
    split: dict[str, Any],
    condition: ConditionSpec,
    snapshot: Manifest,
    claims: Claims,
    edition: str | dict[str, str] | None,
    listed: dict[str, Artifact],
) -> Step:
    """`edition` is the digest that the claims must have or, where nobody has read them yet, any other mark."""
    spec = run.spec
    params = split | {"mode": spec.mode, "definition": condition.definition.plain()}
    if spec.mode == "Evaluate":
        params |= {"untestedSample": spec.untested_sample, "ablationSample": spec.ablation_sample}
    else:
        reserve_share = 0 if spec.claims else split.get("reserveShare", 0)  # the Ensemble's own world has one
        params |= mapping_of(claims) | {
            "edition": edition or source_of(claims, split["pools"], reserve_share),
            "acceptShortHistories": spec.accept_short_histories,
            "maxUnmappedDrugs": condition.max_unmapped_drugs,
        }
    source = claims.location if spec.mode == "Screen" else None
    return _in_intake("cohort", run, params, {"snapshot": snapshot.artifact()} | listed, source)


def _in_intake(
    kind: Kind, run: ScreeningRun, params: dict[str, Any], reads: dict[str, Artifact], source: str | None = None
) -> Step:
    """A step of one run. What it hands to the pools goes to the run's zone, and the rest stays in intake."""
    shared, private = zones.of_run(run.metadata.name)
    step = make_step(kind, run.metadata.name, private, params, reads, source=source)
    exports = {_HANDS_OUT[kind]: f"{shared}{step.id}/{_HANDS_OUT[kind]}/"} if kind in _HANDS_OUT else {}
    return step.model_copy(update={"exports": exports})


def vote(
    result: Plan, run: ScreeningRun, condition: ConditionSpec, cohort: Step, steered: list[Steered] | None
) -> None:
    if steered is None:
        result.need(cohort)  # it needs no model, and finds bad input before anything trains
        return
    tally = _tally(run, condition, cohort, steered)
    if result.manifest_of(tally):
        result.need(tally)
        return
    if (built := result.need(cohort)) is None:
        return
    prompts, voters = built.artifact(cohort.exports["prompts"]), [pool for pool in steered if pool.passed]
    fires = _need_all(result, "fires", {p.index: _ballot("vote", run, condition, p, prompts) for p in voters})
    votes = None if fires is None else {"cohort": built.artifact()} | fires
    if run.spec.mode == "Evaluate":
        evidence = _baseline(result, run, cohort, voters, prompts)
    else:
        evidence = _explain(result, run, condition, voters, prompts, votes) if votes and run.spec.explain else {}
    if votes and evidence is not None:
        # A screening can take hours, and nobody who has joined the list meanwhile is to be suggested.
        listed = as_reads(result.registers.get(condition.ensemble)) if run.spec.mode == "Screen" else {}
        result.need(tally.model_copy(update={"reads": votes | evidence | listed}))


def _need_all(result: Plan, role: str, steps: dict[int, Step]) -> dict[str, Artifact] | None:
    """What each pool's step has written, once all have."""
    done = {f"{role}-{index}": made.artifact() for index, step in steps.items() if (made := result.need(step))}
    return done if len(done) == len(steps) else None


def _ballot(
    kind: Kind, run: ScreeningRun, condition: ConditionSpec, pool: Steered, prompts: Artifact, **more: Artifact
) -> Step:
    # A pool is shown its own patients only to measure in-pool firing, with its adapter on.
    own, in_pool = f"/{pool.index}.parquet", run.spec.mode == "Evaluate"
    reads = more | {
        "prompts": prompts.where(lambda name: not name.endswith(own) or (in_pool and name == f"steered{own}")),
        "primary": pool.primary.artifact(),
        "adapter": pool.adapter.artifact(),
        "gate": pool.gate.artifact(),
    }
    params: dict[str, Any] = {"test": condition.test, "budgetRows": condition.budget_rows}
    if kind == "search":
        params["minHistoryRows"] = condition.min_history_rows
    under = f"{prompts.folder.removesuffix('prompts/')}{kind}/{pool.index}/"
    return make_step(kind, run.metadata.name, under, params, reads, pool=pool.pool)


def _baseline(
    result: Plan, run: ScreeningRun, cohort: Step, voters: list[Steered], prompts: Artifact
) -> dict[str, Artifact] | None:
    params = cohort.params | {"voters": [pool.index for pool in voters]}
    scored = result.need(_in_intake("baseline", run, params, cohort.reads | {"prompts": prompts}))
    return {"baseline": scored.artifact()} if scored else None


def _explain(
    result: Plan,
    run: ScreeningRun,
    condition: ConditionSpec,
    voters: list[Steered],
    prompts: Artifact,
    votes: dict[str, Artifact],
) -> dict[str, Artifact] | None:
    """For each suggestion one pool that fired looks for rows to remove, and then every pool votes without them."""
    params = {"minAgreement": run.spec.min_agreement, "voters": [pool.index for pool in voters]}
    if (shortlist := result.need(step := _in_intake("shortlist", run, params, votes))) is None:
        return None
    wanted = shortlist.artifact(step.exports["wanted"])
    searches = {
        pool.index: _ballot("search", run, condition, pool, prompts, wanted=wanted.only(f"{pool.index}.json"))
        for pool in voters
        if pool.index in shortlist.facts["searchers"]
    }
    if not (removals := _need_all(result, "removals", searches)):
        return removals
    if (redacted := result.need(step := _in_intake("redact", run, {}, removals | {"prompts": prompts}))) is None:
        return None
    shorter = redacted.artifact(step.exports["prompts"])
    recounts = {p.index: _ballot("recount", run, condition, p, shorter) for p in voters if redacted.facts["prompts"]}
    fires = _need_all(result, "recount", recounts)
    return fires and fires | {"redacted": redacted.artifact()}


def _tally(run: ScreeningRun, condition: ConditionSpec, cohort: Step, steered: list[Steered]) -> Step:
    """Its id stands on what the run pins, since the prompts and fires that it reads are deleted after it."""
    name = run.metadata.name
    params = {
        "run": name,
        "mode": run.spec.mode,
        "minAgreement": run.spec.min_agreement,
        "condition": run.spec.condition,
        "test": condition.test,
        "budgetRows": condition.budget_rows,
        "gate": condition.gate.plain(),
        "cohort": cohort.id,
        "voteRecipe": RECIPES["vote"],
        "partition": steered[0].pool.rpartition("/")[0],
        "models": [
            {
                "pool": pool.index,
                "primary": pool.primary.artifact().digest,
                "adapter": pool.adapter.artifact().digest,
                "gate": pool.counts,
                "tries": pool.tries,
                "passed": pool.passed,
            }
            for pool in steered
        ],
    }
    if run.spec.mode == "Evaluate":
        params |= {"toleratedFalseRate": run.spec.tolerated_false_rate, "baselineRecipe": RECIPES["baseline"]}
    else:
        params |= {"explain": run.spec.explain, "searchRecipe": RECIPES["search"]}
    consults = zones.suggested_for(run.spec.condition) if run.spec.mode == "Screen" else None
    step = make_step("tally", name, zones.RESULTS, params)
    return step.model_copy(update={"folder": f"{zones.RESULTS}{name}/", "consults": consults})
