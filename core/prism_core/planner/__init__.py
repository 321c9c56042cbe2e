"""From resources and the manifests so far to the steps that can run now. Pure: it reads and writes nothing.

claims ┬ census ───────────┐
       ├ partition ┬ primary ┬ (adapter ─ gate), until it passes ─ vote ─ tally
       │           └ examples┘                                      │
       └ cohort ────────────────────────────────────────────────────┘

Beside an evaluation's votes runs the baseline. After a screening's come shortlist, search, redact and recount.
"""

from collections.abc import Mapping
from datetime import datetime

from prism_core.consent.register import Register, as_reads
from prism_core.errors import Fault, InputError
from prism_core.manifests import Manifest
from prism_core.planner.runs import cohort_step, vote
from prism_core.planner.state import Plan, Steered
from prism_core.planner.training import (
    CLASSES,
    GATE,
    PUBLIC_CODES,
    TRAIN,
    census_step,
    partition_step,
    split,
    split_of,
    steer_all,
    take_snapshot,
    train_primaries,
)
from prism_core.resources.loading import Resources

__all__ = [
    "CLASSES",
    "GATE",
    "PUBLIC_CODES",
    "TRAIN",
    "Plan",
    "Steered",
    "cohort_step",
    "is_due",
    "plan",
    "split",
    "split_of",
    "vote",
]


def plan(
    resources: Resources,
    manifests: Mapping[str, Manifest],
    editions: Mapping[str, str],
    registers: Mapping[str, Register] = {},
) -> Plan:
    """`editions` says, for each Screen run by name, which state of its claims it is to read."""
    result = Plan(manifests, registers)
    for name, ensemble in resources.ensembles.items():
        if ensemble.spec.consent and name not in registers:
            result.failures.append(Fault(f"the exclusion list of Ensemble {name} has not been read"))
            continue
        if (snapshot := take_snapshot(result, ensemble)) is None:
            continue
        conditions = [c for c in resources.conditions.values() if c.spec.ensemble == name]
        censuses = [result.need(census_step(ensemble, condition, snapshot)) for condition in conditions]
        result.failures += [InputError(c.facts["refusal"]) for c in censuses if c and c.facts["refusal"]]
        sound = [c for c, census in zip(conditions, censuses, strict=True) if census and not census.facts["refusal"]]
        partition = partition_step(ensemble, snapshot)
        # Any Condition can refuse a partition before it is made. One that comes later holds up only itself.
        if len(sound) < len(conditions) and not result.manifest_of(partition):
            continue
        trained = train_primaries(result, ensemble, partition)
        for condition in sound:
            steered = steer_all(result, ensemble, condition, trained)
            for run in resources.runs.values():
                if run.spec.condition == condition.metadata.name:
                    claims, edition = resources.claims_of(run), editions.get(run.metadata.name)
                    division, listed = split_of(ensemble, snapshot), as_reads(registers.get(name))
                    cohort = cohort_step(run, division, condition.spec, snapshot, claims, edition, listed)
                    vote(result, run, condition.spec, cohort, steered)
    return result


def is_due(resources: Resources, manifests: Mapping[str, Manifest], register: Register, now: datetime) -> bool:
    """Whether an erasure is to begin. It begins early if anything would otherwise train on those who wait for it."""
    if register.begins is None:
        return False
    name = register.ensemble
    training = Resources({name: resources.ensembles[name]}, resources.conditions)
    return now >= register.begins or bool(plan(training, manifests, {}, {name: register}).ready)
