"""From resources and the manifests so far to the steps that can run now. Pure: it reads and writes nothing.

claims ┬ census ───────────┐
       ├ partition ┬ primary ┬ (adapter ─ gate), until it passes ─ vote ─ tally
       │           └ examples┘                                      │
       └ cohort ────────────────────────────────────────────────────┘

Beside an evaluation's votes runs the baseline. After a screening's come shortlist, search, redact and recount.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from posixpath import normpath
from typing import Any

from prism_core import zones
from prism_core.errors import Fault, InputError, PrismError
from prism_core.gate import GateCounts, describe, passes
from prism_core.manifests import Manifest
from prism_core.resources.condition import Condition, ConditionSpec
from prism_core.resources.derived import (
    Pool,
    PrimaryTraining,
    SteeringAdapter,
    pools_of,
    primary_training,
    steering_adapter,
)
from prism_core.resources.ensemble import TINY, Claims, Ensemble
from prism_core.resources.loading import Resources
from prism_core.resources.screening_run import ScreeningRun
from prism_core.steps import RECIPES, Artifact, Kind, Step, make_step

TRAIN, GATE, CLASSES = "train.parquet", "gate.parquet", "classes.json"
_HANDS_OUT: dict[Kind, str] = {"cohort": "prompts", "shortlist": "wanted", "redact": "prompts"}


@dataclass(frozen=True)
class Steered:
    """A pool whose adapter has passed its gate or used its last try."""

    pool: str
    index: int
    primary: Manifest
    adapter: Manifest
    gate: Manifest
    tries: int
    passed: bool

    @property
    def counts(self) -> GateCounts:
        return GateCounts(cases=self.gate.facts["cases"], controls=self.gate.facts["controls"])


@dataclass
class Plan:
    manifests: Mapping[str, Manifest]
    ready: dict[str, Step] = field(default_factory=dict)
    finished: dict[str, Step] = field(default_factory=dict)
    failures: list[PrismError] = field(default_factory=list)
    steered: dict[str, list[Steered]] = field(default_factory=dict)
    lineups: dict[str, list[Steered]] = field(default_factory=dict)
    """The same, for Conditions that are ready."""
    latest: dict[tuple[Kind, str, str | None], Step] = field(default_factory=dict)
    """The furthest step of each kind, owner and pool. A step that two owners share is here under both."""

    def need(self, step: Step) -> Manifest | None:
        """The step's manifest if it is finished. Otherwise it becomes one of the steps to run."""
        manifest = self.manifest_of(step)
        self.latest[step.kind, step.owner, step.pool] = step
        (self.finished if manifest else self.ready).setdefault(step.folder, step)
        return manifest

    def manifest_of(self, step: Step) -> Manifest | None:
        manifest = self.manifests.get(step.folder)
        return manifest if manifest and manifest.id == step.id else None

    def result_of(self, kind: Kind, owner: str, pool: str | None = None) -> Manifest | None:
        step = self.latest.get((kind, owner, pool))
        return self.manifest_of(step) if step else None

    def results(self, kind: Kind) -> list[tuple[Step, Manifest]]:
        return [(step, self.manifests[step.folder]) for step in self.finished.values() if step.kind == kind]


def plan(resources: Resources, manifests: Mapping[str, Manifest], editions: Mapping[str, str]) -> Plan:
    """`editions` says, for each Screen run by name, which state of its claims it is to read."""
    result = Plan(manifests)
    for name, ensemble in resources.ensembles.items():
        if (snapshot := result.need(_claims(ensemble))) is None:
            continue
        conditions = [c for c in resources.conditions.values() if c.spec.ensemble == name]
        censuses = [result.need(_census(ensemble, condition, snapshot)) for condition in conditions]
        result.failures += [InputError(c.facts["refusal"]) for c in censuses if c and c.facts["refusal"]]
        sound = [c for c, census in zip(conditions, censuses, strict=True) if census and not census.facts["refusal"]]
        partition = _partition(ensemble, snapshot)
        # Any Condition can refuse a partition before it is made. One that comes later holds up only itself.
        if len(sound) < len(conditions) and not result.manifest_of(partition):
            continue
        trained = _train_primaries(result, ensemble, partition)
        for condition in sound:
            steered = _steer_all(result, ensemble, condition, trained)
            for run in resources.runs.values():
                if run.spec.condition == condition.metadata.name:
                    claims, edition = resources.claims_of(run), editions.get(run.metadata.name)
                    cohort = cohort_step(run, split_of(ensemble), condition.spec, snapshot, claims, edition)
                    vote(result, run, condition.spec, cohort, steered)
    return result


def _source(claims: Claims, pools: int, reserve_share: float) -> dict[str, Any]:
    if claims.synthetic:
        world, patients = claims.synthetic.world, claims.synthetic_patients(pools, reserve_share)
        return {"synthetic": {"world": world, "patients": patients, "seed": claims.synthetic.seed}}
    return {"uri": normpath(claims.uri or "").replace("s3:/", "s3://", 1)}


def _mapping(claims: Claims) -> dict[str, Any]:
    """Only what the user has set, so that a new field of a mapping changes no step's id."""
    return {"mapping": claims.mapping.model_dump(mode="json", exclude_defaults=True)} if claims.mapping else {}


def _claims(ensemble: Ensemble) -> Step:
    name, claims = ensemble.metadata.name, ensemble.spec.claims
    source = _source(claims, ensemble.spec.pools, ensemble.spec.reserve_share)
    params = {"source": source, "revision": claims.revision} | _mapping(claims)
    return make_step("claims", name, f"{zones.SNAPSHOTS}{name}/", params, source=claims.location)


def split_of(ensemble: Ensemble) -> dict[str, Any]:
    return split(ensemble.spec.pools, ensemble.spec.gate_share, ensemble.spec.reserve_share)


def split(pools: int, gate_share: float, reserve_share: float) -> dict[str, Any]:
    """A reserve is named only where there is one, so that its absence changes no step's id."""
    return {"pools": pools, "gateShare": gate_share} | ({"reserveShare": reserve_share} if reserve_share else {})


def _census(ensemble: Ensemble, condition: Condition, snapshot: Manifest) -> Step:
    name, spec = condition.metadata.name, condition.spec
    params = split_of(ensemble) | {
        "condition": name,
        "definition": spec.definition.plain(),
        "minCases": spec.gate.min_cases,
        "minControls": spec.gate.min_controls,
        "maxUnmappedDrugs": spec.max_unmapped_drugs,
    }
    return make_step("census", name, f"{zones.CENSUSES}{name}/", params, {"snapshot": snapshot.artifact()})


def _partition(ensemble: Ensemble, snapshot: Manifest) -> Step:
    name = ensemble.metadata.name
    under = f"{zones.PARTITIONS}{name}/"
    step = make_step("partition", name, under, split_of(ensemble), {"snapshot": snapshot.artifact()})
    exports = {str(p.spec.index): f"{zones.pool_prefix(p.spec.path)}rows/{step.id}/" for p in pools_of(ensemble)}
    return step.model_copy(update={"exports": exports})


def _train_primaries(result: Plan, ensemble: Ensemble, step: Step) -> list[tuple[Pool, Artifact, Manifest | None]]:
    """Each pool with its rows and, once trained, its primary."""
    name, model, pools = ensemble.metadata.name, ensemble.spec.model, pools_of(ensemble)
    partition = result.need(step)
    base = {}
    if model.base != TINY:
        params = {"base": model.base, "revision": model.revision}
        staged = result.need(make_step("base", name, f"{zones.COMMON}bases/", params, source=model.location))
        if staged is None:
            return []
        base = {"base": staged.artifact()}
    if partition is None:
        return []
    rows = partition.artifacts(step.exports.values())
    return [
        (pool, own, result.need(_primary(primary_training(ensemble, pool), base | {"rows": own.only(TRAIN)})))
        for pool, own in zip(pools, rows, strict=True)
    ]


def _primary(training: PrimaryTraining, reads: dict[str, Artifact]) -> Step:
    spec = training.spec
    params = {
        "vocabulary": spec.model.vocabulary,
        "contextTokens": spec.model.context_tokens,
        "training": spec.training.plain(),
    }
    return _in_pool("primary", spec.pool.ensemble, spec.pool.path, params, reads)


def _in_pool(kind: Kind, owner: str, pool: str, params: dict[str, Any], reads: dict[str, Artifact]) -> Step:
    return make_step(kind, owner, f"{zones.pool_prefix(pool)}{kind}/", params, reads, pool=pool)


def _steer_all(
    result: Plan,
    ensemble: Ensemble,
    condition: Condition,
    trained: list[tuple[Pool, Artifact, Manifest | None]],
) -> list[Steered] | None:
    """Every pool's verdict, once all are in and enough have passed."""
    name, gate, pools = condition.metadata.name, condition.spec.gate, ensemble.spec.pools
    verdicts = [_steer(result, steering_adapter(condition, pool), rows, primary) for pool, rows, primary in trained]
    steered = result.steered[name] = [verdict for verdict in verdicts if verdict]
    if len(steered) < pools:
        return None
    failed = [pool for pool in steered if not pool.passed]
    if pools - len(failed) >= (condition.spec.min_pools or pools):
        result.lineups[name] = steered
        return steered
    result.failures.append(
        Fault(
            f"Condition {name} is not ready: the gate failed in {len(failed)} of {pools} pools, each on try "
            f"{gate.max_tries}. It needs fires on at least {gate.min_fire_rate * 100:g}% of case prompts and "
            f"at most {gate.max_false_rate * 100:g}% of control prompts.\n"
            + "".join(f"  pool {pool.index} {describe(pool.counts)}\n" for pool in failed)
            + "Raise gate.maxTries or training.steps, use fewer and larger pools, or set minPools."
        )
    )
    return None


def _steer(result: Plan, adapter: SteeringAdapter, rows: Artifact, primary: Manifest | None) -> Steered | None:
    name, spec, pool = adapter.metadata.name, adapter.spec, adapter.spec.pool.path
    definition = {"definition": spec.definition.plain()}
    examples = result.need(_in_pool("examples", name, pool, definition, {"rows": rows}))
    if examples is None or primary is None:
        return None

    def slice_of(file: str) -> dict[str, Artifact]:
        return {
            "primary": primary.artifact(),
            "rows": rows.only(file, CLASSES),
            "examples": examples.artifact().only(file),
        }

    task = definition | {"budgetRows": spec.budget_rows}
    latest: dict[str, Artifact] = {}
    for attempt in range(1, spec.gate.max_tries + 1):
        params = task | {
            "training": spec.training.plain(),
            "pretrained": primary.facts["pretrained"],
            "try": attempt,
        }
        if (weights := result.need(_in_pool("adapter", name, pool, params, slice_of(TRAIN) | latest))) is None:
            return None
        latest = {"adapter": weights.artifact()}
        if (gate := result.need(_in_pool("gate", name, pool, task, slice_of(GATE) | latest))) is None:
            return None
        passed = passes(GateCounts(cases=gate.facts["cases"], controls=gate.facts["controls"]), spec.gate)
        if passed or attempt == spec.gate.max_tries:
            return Steered(pool, spec.pool.index, primary, weights, gate, attempt, passed)
    return None


def cohort_step(
    run: ScreeningRun,
    split: dict[str, Any],
    condition: ConditionSpec,
    snapshot: Manifest,
    claims: Claims,
    edition: str | dict[str, str] | None,
) -> Step:
    """`edition` is the digest that the claims must have or, where nobody has read them yet, any other mark."""
    spec = run.spec
    params = split | {"mode": spec.mode, "definition": condition.definition.plain()}
    if spec.mode == "Evaluate":
        params |= {"untestedSample": spec.untested_sample, "ablationSample": spec.ablation_sample}
    else:
        reserve_share = 0 if spec.claims else split.get("reserveShare", 0)  # the Ensemble's own world has one
        params |= _mapping(claims) | {
            "edition": edition or _source(claims, split["pools"], reserve_share),
            "acceptShortHistories": spec.accept_short_histories,
            "maxUnmappedDrugs": condition.max_unmapped_drugs,
        }
    source = claims.location if spec.mode == "Screen" else None
    return _in_intake("cohort", run, params, {"snapshot": snapshot.artifact()}, source)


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
        result.need(tally.model_copy(update={"reads": votes | evidence}))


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
