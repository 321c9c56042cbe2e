"""Ordinary medical lives: chronic conditions with their visits and refills, checkups, and things that pass."""

import random
from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from prism_jobs.synth import services as s
from prism_jobs.synth.services import Episode, Service, drug, imaging, lab

FIRST_DAY, LAST_DAY = date(2022, 1, 1), date(2025, 12, 31)


class Region(NamedTuple):
    name: str
    doctors: tuple[str, ...]
    lab_place: str
    telehealth: float
    long_visits: float
    referrals: float
    pace: float
    """Stretches the time between follow-up visits."""
    first_drug: float
    """How often the first of a condition's drugs is the one prescribed."""
    risk: float
    """Multiplies the rate of each outcome in the world `risks`."""


REGIONS = (
    Region("coast", (s.INTERNAL, s.INTERNAL, s.FAMILY), "81", 0.25, 0.6, 0.5, 0.9, 0.3, 0.85),
    Region("plains", (s.FAMILY, s.FAMILY, s.NURSE), "11", 0.05, 0.2, 0.1, 1.3, 0.8, 1.1),
    Region("lakes", (s.FAMILY, s.INTERNAL), "22", 0.10, 0.4, 0.3, 1.0, 0.5, 1.0),
    Region("mountains", (s.NURSE, s.FAMILY), "81", 0.35, 0.3, 0.15, 1.2, 0.6, 1.25),
)


class Chronic(NamedTuple):
    diagnosis: str
    prevalence_at_60: float
    specialist: str
    drugs: tuple[Service, ...]
    monitoring: Episode = ()


CHRONIC = (
    Chronic(
        "I10",
        0.40,
        s.CARDIOLOGY,
        (
            drug("C09AA03-314076", "lisinopril 10 MG Oral Tablet"),
            drug("C08CA01-197361", "amlodipine 5 MG Oral Tablet"),
        ),
        (s.BASIC_PANEL,),
    ),
    Chronic(
        "E78.5",
        0.30,
        s.CARDIOLOGY,
        (
            drug("C10AA05-617310", "atorvastatin 20 MG Oral Tablet"),
            drug("C10AA01-312961", "simvastatin 20 MG Oral Tablet"),
        ),
        (s.LIPIDS,),
    ),
    Chronic(
        "E11.9",
        0.16,
        s.ENDOCRINOLOGY,
        (
            drug("A10BA02-861007", "metformin 500 MG Oral Tablet"),
            drug("A10BB07-310490", "glipizide 5 MG Oral Tablet"),
        ),
        (lab("83036", "Hemoglobin A1c"),),
    ),
    Chronic(
        "E03.9",
        0.09,
        s.ENDOCRINOLOGY,
        (drug("H03AA01-966221", "levothyroxine 0.05 MG Oral Tablet"),),
        (lab("84443", "Thyroid-stimulating hormone"),),
    ),
    Chronic("J45.909", 0.08, s.LUNGS, (drug("R03DC03-200224", "montelukast 10 MG Oral Tablet"),)),
    Chronic(
        "F32.A",
        0.12,
        s.PSYCHIATRY,
        (
            drug("N06AB06-312941", "sertraline 50 MG Oral Tablet"),
            drug("N06AB10-349332", "escitalopram 10 MG Oral Tablet"),
        ),
    ),
    Chronic("K21.9", 0.12, s.GUT, (drug("A02BC01-198051", "omeprazole 20 MG Oral Capsule"),)),
    Chronic("M17.9", 0.10, s.BONES, (drug("M01AC06-152695", "meloxicam 15 MG Oral Tablet"),)),
)

_AMOXICILLIN = drug("J01CA04-308191", "amoxicillin 500 MG Oral Capsule", 10)
_EXERCISE = Service("CPT-97110", "Exercise therapy", "11", s.THERAPY)
ACUTE: tuple[Episode, ...] = (
    (s.VISIT.because("J06.9"),),
    (s.URGENT_VISIT.because("J01.90"), _AMOXICILLIN),
    (s.VISIT.because("J02.9"), lab("87880", "Rapid strep test").because("J02.9")),
    (s.URGENT_VISIT.because("J20.9;R05.9"), s.CHEST_XRAY.because("R05.9")),
    (s.VISIT.because("N39.0"), lab("81003", "Urine dipstick").because("N39.0")),
    (s.VISIT.because("M54.50"), _EXERCISE.because("M54.50")),
    (s.URGENT_VISIT.because("S93.401A"), imaging("73610", "Ankle X-ray").because("S93.401A")),
    (s.EMERGENCY_VISIT.because("R07.9"), s.ECG.because("R07.9"), s.BLOOD_COUNT.because("R07.9")),
    (s.EMERGENCY_VISIT.because("R10.9"), imaging("74177", "Abdominal CT").because("R10.9")),
    (s.CONSULT.by(s.GUT).because("K59.00"),),
    (Service("CPT-92014", "Eye examination", "11", s.EYES, "H52.4"),),
)
# A long tail, so that each pool meets codes that it has seen once or never.
UNCOMMON = (
    "A09 B02.9 B35.1 B35.3 D22.9 D50.9 E55.9 E66.9 F17.210 F41.1 F51.01 G43.909 G47.33 G56.00 H00.019 H10.9 "
    "H61.20 H66.90 H93.19 I83.90 J30.9 J31.0 J32.9 K12.0 K29.70 K52.9 K58.9 K64.9 L02.91 L03.90 L23.9 L30.9 "
    "L50.9 L57.0 L60.0 L70.0 L82.1 M10.9 M25.511 M25.561 M54.2 M72.2 M75.100 M77.10 N20.0 R11.0 R19.7 R21 R42"
)
FLU_SHOT = Service("CPT-90686", "Influenza vaccine", diagnoses="Z23")
MAMMOGRAM = imaging("77067", "Screening mammogram").because("Z12.31")
COLONOSCOPY = Service("CPT-45378", "Colonoscopy", "24", s.GUT, "Z12.11")


class Person(NamedTuple):
    birth_year: int
    sex: str
    region: Region
    doctor: str
    first_day: date
    last_day: date
    died: bool


def person(rng: random.Random) -> Person:
    region = rng.choice(REGIONS)
    joined = FIRST_DAY + timedelta(rng.randrange(700) if rng.random() < 0.1 else 0)
    left = LAST_DAY - timedelta(rng.randrange(1, 500) if rng.random() < 0.06 else 0)
    born, sex = LAST_DAY.year - round(rng.triangular(25, 85, 58)), rng.choice(("female", "male"))
    return Person(born, sex, region, rng.choice(region.doctors), joined, left, left < LAST_DAY and rng.random() < 0.2)


def history(who: Person, rng: random.Random) -> list[tuple[date, Service]]:
    age = LAST_DAY.year - who.birth_year
    conditions = [chronic for chronic in CHRONIC if rng.random() < chronic.prevalence_at_60 * age / 60]
    days = [*_prevention(who, age, rng), *_acute(who, rng), *_chronic(who, conditions, rng)]
    return [(day, localised(service, who, rng)) for day, episode in days for service in episode]


def localised(service: Service, who: Person, rng: random.Random) -> Service:
    """The service as this patient's doctor and region would bill it."""
    region = who.region
    if service.place:
        return service
    if service.taxonomy == s.LAB:
        return service._replace(place=region.lab_place, taxonomy=who.doctor if region.lab_place == "11" else s.LAB)
    if service.code != s.VISIT.code:
        return service._replace(place="11", taxonomy=who.doctor)
    visit = s.LONG_VISIT if rng.random() < region.long_visits else s.VISIT
    place = "10" if rng.random() < region.telehealth else "11"
    return visit._replace(place=place, taxonomy=who.doctor, diagnoses=service.diagnoses)


def _every(days: float, start: date, who: Person, rng: random.Random, slack: float = 0.2) -> Iterator[date]:
    day = start + timedelta(rng.randrange(round(days)))
    while day <= who.last_day:
        yield day
        day += timedelta(round(days * rng.uniform(1 - slack, 1 + slack)))


def _prevention(who: Person, age: int, rng: random.Random) -> Iterator[tuple[date, Episode]]:
    diligence = rng.uniform(0.4, 1)
    for day in _every(365, who.first_day, who, rng):
        if rng.random() < diligence:
            tests = rng.sample((s.FULL_PANEL, s.BLOOD_COUNT, s.LIPIDS, s.BLOOD_DRAW), rng.randrange(3))
            yield day, tuple(service.because("Z00.00") for service in (s.CHECKUP, *tests))
    for year in range(who.first_day.year, who.last_day.year + 1):
        autumn = date(year, 9, 15) + timedelta(rng.randrange(75))
        if who.first_day <= autumn <= who.last_day and rng.random() < diligence:
            yield autumn, (FLU_SHOT,)
    if who.sex == "female" and age >= 45:
        yield from ((day, (MAMMOGRAM,)) for day in _every(730, who.first_day, who, rng))
    if age >= 50:
        yield from ((day, (COLONOSCOPY,)) for day in _every(3650, who.first_day, who, rng))


def _acute(who: Person, rng: random.Random) -> Iterator[tuple[date, Episode]]:
    for day in _every(rng.uniform(130, 400), who.first_day, who, rng, slack=0.95):
        if rng.random() < 0.15:
            yield day, (s.VISIT.because(min(rng.choices(UNCOMMON.split(), k=2))),)
        else:
            yield day, rng.choice(ACUTE)


def _chronic(who: Person, conditions: list[Chronic], rng: random.Random) -> Iterator[tuple[date, Episode]]:
    span = (who.last_day - who.first_day).days
    onsets = {c: who.first_day + timedelta(rng.randrange(span) if rng.random() < 0.3 else 0) for c in conditions}
    for chronic, onset in onsets.items():
        medicine = chronic.drugs[0 if rng.random() < who.region.first_drug else -1]
        adherence = rng.uniform(0.6, 1)
        yield from ((day, (medicine,)) for day in _every(95, onset, who, rng, 0.08) if rng.random() < adherence)
        if rng.random() < who.region.referrals:
            visit = s.LONG_VISIT.by(chronic.specialist).because(chronic.diagnosis)
            yield from ((day, (visit,)) for day in _every(400, onset, who, rng))
    for day in _every(220 * who.region.pace, who.first_day, who, rng):
        if known := [chronic for chronic, onset in onsets.items() if onset <= day]:
            tests = [t.because(c.diagnosis) for c in known for t in c.monitoring if rng.random() < 0.6]
            yield day, (s.VISIT.because(";".join(c.diagnosis for c in known[:3])), *tests)
