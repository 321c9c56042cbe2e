"""The synthetic worlds: who gets which arc, what goes before it, and the rule that would tell carriers apart."""

from collections.abc import Callable
from datetime import date
from hashlib import sha256
from typing import Literal, NamedTuple

from prism_core.resources.ensemble import BAD_POOL_OF
from prism_jobs.claims.table import Row, codes_of
from prism_jobs.synth import lead_ups
from prism_jobs.synth.diseases import PRIMARY_VELADRIN_EXCESS, TAVELIN_STORAGE_DISORDER, Disease
from prism_jobs.synth.lead_ups import LeadUp

Arc = Literal["GOOD", "BAD", "NOPE", "CARRIER", "LOOKALIKE"]
Signals = list[tuple[date, int]]
"""The days on which a record shows one of the disease's signals, and which one, in order."""

SHARES: dict[Arc, float] = {"GOOD": 0.08, "BAD": 0.08, "NOPE": 0.16, "CARRIER": 0.03}
WITH_LOOKALIKES: dict[Arc, float] = SHARES | {"LOOKALIKE": 0.15}
RARE: dict[Arc, float] = {"GOOD": 0.002, "BAD": 0.002, "NOPE": 0.02, "CARRIER": 0.006, "LOOKALIKE": 0.05}


def signals_in(rows: list[Row], disease: Disease) -> Signals:
    """An episode is known by its first line's diagnosis or, for a drug, by its code. Damage counts too."""
    lines = (episode[0] for episode in (*disease.signal, *disease.impact))
    kinds = {f"ICD-{line.diagnoses}" if line.diagnoses else line.code: kind for kind, line in enumerate(lines)}
    return sorted({(row.day, kinds[code]) for row in rows for code in codes_of(row.event) if code in kinds})


def _three_episodes(signals: Signals) -> bool:
    return len(signals) >= 3


def _three_kinds(signals: Signals) -> bool:
    return len({kind for _, kind in signals}) >= 3


def _quick_escalation(signals: Signals) -> bool:
    runs = (signals[start : start + 3] for start in range(len(signals) - 2))
    longest = 2 * lead_ups.STAGE_DAYS[1]
    return any([kind for _, kind in run] == [0, 1, 2] and (run[2][0] - run[0][0]).days <= longest for run in runs)


class World(NamedTuple):
    disease: Disease = PRIMARY_VELADRIN_EXCESS
    shares: dict[Arc, float] = SHARES
    carrier: LeadUp = lead_ups.scattered
    suspected: LeadUp | None = None
    """The lead-up of NOPE and LOOKALIKE patients."""
    rule: Callable[[Signals], bool] = _three_episodes
    """The best that a model could learn."""
    bad_pool: "World | None" = None
    has_risks: bool = False
    """Its people follow the pathways, and its truth is their risks."""

    def of(self, patient: str) -> "World":
        in_first_pool = int(sha256(patient.encode()).hexdigest()[:15], 16) % BAD_POOL_OF == 0
        return self.bad_pool if self.bad_pool and in_first_pool else self


def _often_by_habit(course: lead_ups.Course) -> list[lead_ups.Planted]:
    return (lead_ups.habit if course.rng.random() < 0.5 else lead_ups.scattered)(course)


WORLDS = {
    "pve": World(),
    "tsd": World(TAVELIN_STORAGE_DISORDER),
    "look-alikes": World(
        shares=WITH_LOOKALIKES, carrier=lead_ups.varied, suspected=lead_ups.monotonous, rule=_three_kinds
    ),
    "order-tempo": World(
        shares=WITH_LOOKALIKES,
        carrier=lead_ups.escalating,
        suspected=lead_ups.reordered_or_slow,
        rule=_quick_escalation,
    ),
    "rare": World(shares=RARE, suspected=lead_ups.passing),
    "no-signal": World(carrier=lead_ups.nothing),
    "bad-pool": World(
        shares=WITH_LOOKALIKES,
        suspected=lead_ups.habit,
        bad_pool=World(shares=SHARES | {"CARRIER": 0}, carrier=_often_by_habit),
    ),
    "risks": World(shares={}, has_risks=True),
}
