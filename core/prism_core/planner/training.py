"""The steps from an Ensemble's claims to each pool's gated adapter."""

from collections.abc import Iterable
from posixpath import normpath
from typing import Any

from prism_core import zones
from prism_core.consent.register import as_reads
from prism_core.errors import Fault
from prism_core.gate import GateCounts, describe, passes
from prism_core.manifests import Manifest
from prism_core.planner.state import Plan, Steered
from prism_core.resources.condition import Condition
from prism_core.resources.derived import (
    Pool,
    PrimaryTraining,
    SteeringAdapter,
    pools_of,
    primary_training,
    steering_adapter,
)
from prism_core.resources.ensemble import MAY_TRAIN, TINY, Claims, Ensemble
from prism_core.steps import Artifact, Kind, Step, make_step

TRAIN, GATE, CLASSES, PUBLIC_CODES = "train.parquet", "gate.parquet", "classes.json", "public-codes.json"


def source_of(claims: Claims, pools: int, reserve_share: float) -> dict[str, Any]:
    if claims.synthetic:
        world, patients = claims.synthetic.world, claims.synthetic_patients(pools, reserve_share)
        return {"synthetic": {"world": world, "patients": patients, "seed": claims.synthetic.seed}}
    return {"uri": normpath(claims.uri or "").replace("s3:/", "s3://", 1)}


def mapping_of(claims: Claims) -> dict[str, Any]:
    """Only what the user has set, so that a new field of a mapping changes no step's id."""
    return {"mapping": claims.mapping.model_dump(mode="json", exclude_defaults=True)} if claims.mapping else {}


def claims_step(ensemble: Ensemble, erasure: int = 0) -> Step:
    name, claims = ensemble.metadata.name, ensemble.spec.claims
    source = source_of(claims, ensemble.spec.pools, ensemble.spec.reserve_share)
    params = (
        {"source": source, "revision": claims.revision} | mapping_of(claims) | ({"erasure": erasure} if erasure else {})
    )
    return make_step("claims", name, f"{zones.SNAPSHOTS}{name}/", params, source=claims.location)


def take_snapshot(result: Plan, ensemble: Ensemble) -> Manifest | None:
    """An erasure makes its snapshot from the one before, and so takes in nothing that the source has gained since.

    Neither that one nor the list is in the id, since the first is then deleted and the second goes on growing.
    """
    register = result.registers.get(ensemble.metadata.name)
    step, reads = claims_step(ensemble, register.begun if register else 0), as_reads(register)
    if register and register.erasing and (last := result.manifest_of(claims_step(ensemble, register.ended))):
        return result.need(step.model_copy(update={"reads": reads | {"snapshot": last.artifact()}, "source": None}))
    return result.need(step.model_copy(update={"reads": reads}))


def split_of(ensemble: Ensemble, snapshot: Manifest | None = None) -> dict[str, Any]:
    spec, has_machine = ensemble.spec, snapshot and "machine" in snapshot.facts.get("provenance", ())
    provenance = spec.provenance or (MAY_TRAIN if has_machine else None)
    return split(spec.pools, spec.gate_share, spec.reserve_share, spec.reserve_region, provenance)


def split(
    pools: int,
    gate_share: float,
    reserve_share: float,
    reserve_region: str | None = None,
    provenance: Iterable[str] | None = None,
) -> dict[str, Any]:
    """Who is in which pool, with which rows. What is not set is not named, so that it changes no step's id."""
    optional = {
        "reserveShare": reserve_share,
        "reserveRegion": reserve_region,
        "provenance": sorted(set(provenance or ())),
    }
    return {"pools": pools, "gateShare": gate_share} | {name: value for name, value in optional.items() if value}


def _public_codes(ensemble: Ensemble, snapshot: Manifest) -> dict[str, str]:
    """A MEDS dataset's table of codes is made from its own patients."""
    if not ensemble.spec.privacy.differential:
        return {}
    return {"publicCodes": "packaged" if snapshot.facts["layout"] == "meds" else "brought"}


def census_step(ensemble: Ensemble, condition: Condition, snapshot: Manifest) -> Step:
    name, spec = condition.metadata.name, condition.spec
    params = split_of(ensemble, snapshot) | {
        "condition": name,
        "definition": spec.definition.plain(),
        "minCases": spec.gate.min_cases,
        "minControls": spec.gate.min_controls,
        "maxUnmappedDrugs": spec.max_unmapped_drugs,
        **ensemble.spec.privacy.as_params,
        **_public_codes(ensemble, snapshot),
    }
    return make_step("census", name, f"{zones.CENSUSES}{name}/", params, {"snapshot": snapshot.artifact()})


def partition_step(ensemble: Ensemble, snapshot: Manifest) -> Step:
    name = ensemble.metadata.name
    under = f"{zones.PARTITIONS}{name}/"
    params = split_of(ensemble, snapshot) | _public_codes(ensemble, snapshot)
    step = make_step("partition", name, under, params, {"snapshot": snapshot.artifact()})
    exports = {str(p.spec.index): f"{zones.pool_prefix(p.spec.path)}rows/{step.id}/" for p in pools_of(ensemble)}
    return step.model_copy(update={"exports": exports})


def train_primaries(result: Plan, ensemble: Ensemble, step: Step) -> list[tuple[Pool, Artifact, Manifest | None]]:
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
        (
            pool,
            own,
            result.need(_primary(primary_training(ensemble, pool), base | {"rows": own.only(TRAIN, PUBLIC_CODES)})),
        )
        for pool, own in zip(pools, rows, strict=True)
    ]


def _primary(training: PrimaryTraining, reads: dict[str, Artifact]) -> Step:
    spec = training.spec
    params = {
        "vocabulary": spec.model.vocabulary,
        "contextTokens": spec.model.context_tokens,
        "training": spec.training.plain(),
        **spec.privacy.as_params,
    }
    return _in_pool("primary", spec.pool.ensemble, spec.pool.path, params, reads)


def _in_pool(kind: Kind, owner: str, pool: str, params: dict[str, Any], reads: dict[str, Artifact]) -> Step:
    return make_step(kind, owner, f"{zones.pool_prefix(pool)}{kind}/", params, reads, pool=pool)


def steer_all(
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
            f"{failed[0].tries}. It needs fires on at least {gate.min_fire_rate * 100:g}% of case prompts and "
            f"at most {gate.max_false_rate * 100:g}% of control prompts.\n"
            + "".join(f"  pool {pool.index} {describe(pool.counts)}\n" for pool in failed)
            + f"To go on, {failed[0].advice}."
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
    private = {"spent": primary.facts["spent"]} if "spent" in primary.facts else {}
    tries = 1 if private else spec.gate.max_tries  # one try spends all that is left of the budget
    for attempt in range(1, tries + 1):
        params = task | {
            "training": spec.training.plain(),
            "pretrained": primary.facts["pretrained"],
            "try": attempt,
            **private,
        }
        if (weights := result.need(_in_pool("adapter", name, pool, params, slice_of(TRAIN) | latest))) is None:
            return None
        latest = {"adapter": weights.artifact()}
        if (gate := result.need(_in_pool("gate", name, pool, task, slice_of(GATE) | latest))) is None:
            return None
        passed = passes(GateCounts(cases=gate.facts["cases"], controls=gate.facts["controls"]), spec.gate)
        if passed or attempt == tries:
            return Steered(pool, spec.pool.index, primary, weights, gate, attempt, passed)
    return None
