"""From resources and the manifests so far to the steps that can run now. Pure: it reads and writes nothing.

claims ┬ census ───────────┐
       ├ partition ┬ primary ┬ (adapter ─ gate), until it passes ─ vote ─ tally
       │           └ examples┘                                      │
       └ cohort ────────────────────────────────────────────────────┘

Beside an evaluation's votes runs the baseline. After a screening's come shortlist, search, redact and recount.
"""

from collections.abc import Mapping

from prism_core.errors import InputError
from prism_core.manifests import Manifest
from prism_core.planner.runs import cohort_step, vote
from prism_core.planner.state import Plan, Steered
from prism_core.planner.training import (
    CLASSES,
    GATE,
    PUBLIC_CODES,
    TRAIN,
    census_step,
    claims_step,
    partition_step,
    split,
    split_of,
    steer_all,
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
    "plan",
    "split",
    "split_of",
    "vote",
]


def plan(resources: Resources, manifests: Mapping[str, Manifest], editions: Mapping[str, str]) -> Plan:
    """`editions` says, for each Screen run by name, which state of its claims it is to read."""
    result = Plan(manifests)
    for name, ensemble in resources.ensembles.items():
        if (snapshot := result.need(claims_step(ensemble))) is None:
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
                    cohort = cohort_step(run, split_of(ensemble), condition.spec, snapshot, claims, edition)
                    vote(result, run, condition.spec, cohort, steered)
    return result
