"""Writing a synthetic world in the native layout, from nothing or on top of existing claims."""

import random
from collections import Counter
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from prism_core.errors import InputError
from prism_jobs.claims.database import Database, connect, first
from prism_jobs.claims.intake import read_claims
from prism_jobs.synth import background, pathways
from prism_jobs.synth.arcs import has_room, plant
from prism_jobs.synth.services import PROVIDERS, Service
from prism_jobs.synth.worlds import SHARES, WORLDS, Arc, World

# Sample files hold a few hundred people, so that a pool needs a larger share of them to learn from.
PLANTED_SHARES: dict[Arc, float] = {"GOOD": 0.2, "BAD": 0.2, "NOPE": 0.32, "CARRIER": 0.08}
PATIENTS_AT_ONCE = 5000

_SCHEMA = """
CREATE TABLE added (
    patient_id VARCHAR, birth_year INTEGER, sex VARCHAR, service_date DATE, code VARCHAR, description VARCHAR,
    place_of_service VARCHAR, taxonomy VARCHAR, diagnoses VARCHAR, days_supply INTEGER, mark VARCHAR);
CREATE TABLE truth (patient_id VARCHAR, arc VARCHAR);
CREATE TABLE risks (
    patient_id VARCHAR, outcome VARCHAR, since DATE, within_30 DOUBLE, within_90 DOUBLE, within_365 DOUBLE);
CREATE TABLE labels (code VARCHAR, description VARCHAR);
CREATE VIEW added_claims AS
SELECT * EXCLUDE (description, mark) REPLACE (nullif(diagnoses, '') AS diagnoses), days_supply AS quantity FROM added;
"""
_AS_NATIVE = r"""
SELECT * REPLACE (place_of_service[5:] AS place_of_service, taxonomy[6:] AS taxonomy,
                  regexp_replace(diagnoses, 'ICD-([A-Z]\d\w(\.\w{1,4})?(;|$))', '\1', 'g') AS diagnoses)
FROM events
"""
_COLUMNS = (
    "patient_id, birth_year, sex, service_date, code, place_of_service, taxonomy, diagnoses, quantity, days_supply"
)
_PROVENANCE = f"coalesce(MAP {pathways.PROVENANCE}[code], 'clinician') AS provenance"


def write_world(folder: Path, world: str, patients: int, seed: int, scratch: Path) -> Counter[str]:
    """Returns how many patients were given each arc."""
    with connect(scratch) as db:
        db.execute(_SCHEMA)
        db.execute("""CREATE TABLE members (patient_id VARCHAR, coverage_start DATE, coverage_end DATE,
                      death_date DATE, region VARCHAR, route_to VARCHAR)""")
        for start in range(0, patients, PATIENTS_AT_ONCE):
            numbers = range(start, min(start + PATIENTS_AT_ONCE, patients))
            _add_people(db, WORLDS[world], (f"M{seed}-{number:07d}" for number in numbers))
        columns = f"{_COLUMNS}, {_PROVENANCE}" if WORLDS[world].has_risks else _COLUMNS
        return _export(db, folder, WORLDS[world], f"SELECT {columns} FROM added_claims")


def plant_world(folder: Path, world: str, location: str, seed: int, scratch: Path) -> Counter[str]:
    if WORLDS[world].has_risks:
        raise InputError(f"the world {world} knows the risks of its own people only; leave out --background")
    with connect(scratch) as db:
        last_date = date.fromisoformat(read_claims(db, location, scratch)["lastDate"])
        db.execute(_SCHEMA)
        db.execute("""
            INSERT INTO labels SELECT code, description FROM codes WHERE description NOTNULL
            AND (code LIKE 'ATC-%' OR code IN (SELECT code FROM code_sets WHERE description NOTNULL))""")
        has_places, has_providers = first(db, "SELECT count(place_of_service) > 0, count(taxonomy) > 0 FROM events")
        records = db.execute("""
            SELECT patient_id, min(birth_year), max(sex), list(service_date ORDER BY service_date),
                   patient_id IN (SELECT patient_id FROM members WHERE died OR death_date NOTNULL)
            FROM events GROUP BY patient_id""").fetchall()
        lines, truth = [], []
        for patient, born, sex, days, died in records:
            rng = random.Random(f"{world} {seed} {patient}")
            own = WORLDS[world].of(patient)
            arc = _draw_arc(_planted_shares(own), days, not died and (last_date - days[-1]).days < 365, rng)
            if arc:
                truth.append((patient, arc))
                who = background.person(rng)
                for day, service, mark in plant(arc, own, days, rng):
                    service = background.localised(service, who, rng)
                    # A column that the source lacks would give the planted rows away.
                    service = service._replace(
                        place=service.place if has_places else None,
                        taxonomy=service.taxonomy if has_providers else None,
                    )
                    lines.append((patient, born, sex, day, *service, mark))
        _insert(db, "added", lines)
        _insert(db, "truth", truth)
        claims = f"SELECT {_COLUMNS}, provenance FROM ({_AS_NATIVE} UNION ALL BY NAME FROM added_claims)"
        return _export(db, folder, WORLDS[world], claims)


def _planted_shares(world: World) -> dict[Arc, float]:
    return {arc: PLANTED_SHARES[arc] if share == SHARES.get(arc) else share for arc, share in world.shares.items()}


def _draw_arc(shares: dict[Arc, float], days: list[date], present: bool, rng: random.Random) -> Arc | None:
    arcs: list[Arc | None] = [*shares, None]
    [arc] = rng.choices(arcs, [*shares.values(), 1 - sum(shares.values())])
    return arc if has_room(days) and (present or arc not in ("CARRIER", "LOOKALIKE")) else None


def _add_people(db: Database, world: World, patients: Iterable[str]) -> None:
    lines, members, truth, risks = [], [], [], []
    for patient in patients:
        rng, own = random.Random(patient), world.of(patient)
        who = background.person(rng)
        record: list[tuple[date, Service, str | None]] = [(*line, None) for line in background.history(who, rng)]
        days = sorted(day for day, _, _ in record)
        if arc := _draw_arc(own.shares, days, who.last_day == background.LAST_DAY, rng):
            truth.append((patient, arc))
            planted = plant(arc, own, days, rng)
            record += [(day, background.localised(service, who, rng), mark) for day, service, mark in planted]
        if world.has_risks:
            lived, ran = pathways.live(who, rng)
            record += [(day, background.localised(service, who, rng), None) for day, service in lived]
            risks += [(patient, outcome, since, *within) for outcome, since, within in ran]
        lines += [(patient, who.birth_year, who.sex, day, *service, mark) for day, service, mark in record]
        death, clinic = who.last_day if who.died else None, f"{who.region.name}-clinic-{rng.randint(1, 6)}"
        members.append((patient, who.first_day, who.last_day, death, who.region.name, clinic))
    for table, rows in (("added", lines), ("members", members), ("truth", truth), ("risks", risks)):
        _insert(db, table, rows)


def _insert(db: Database, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
    if columns := list(zip(*rows, strict=True)):
        db.from_arrow(pa.table(columns, names=[f"c{index}" for index in range(len(columns))])).insert_into(table)


def _export(db: Database, folder: Path, world: World, claims: str) -> Counter[str]:
    disease, providers = world.disease, [(f"NUCC-{code}", name) for code, name in PROVIDERS.items()]
    _insert(db, "labels", [(f"ICD-{disease.suspicion}", disease.suspicion_text), *providers])
    tables = {
        "claims": f"SELECT * FROM ({claims}) ORDER BY patient_id, service_date, code, COLUMNS(*)",
        "members": """SELECT patient_id, coverage_start, coverage_end, death_date, region, route_to
                      FROM members ORDER BY ALL""",
        "codes": """SELECT code, min(description) AS description
                    FROM (FROM labels UNION SELECT code, description FROM added) GROUP BY code ORDER BY code""",
        "marks": "SELECT patient_id, service_date, code, mark FROM added WHERE mark NOTNULL ORDER BY ALL",
        "truth": f"FROM {'risks' if world.has_risks else 'truth'} ORDER BY ALL",
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, query in tables.items():
        db.sql(query).write_csv(str(folder / f"{name}.csv"))
    return Counter(dict(db.execute("SELECT arc, count(*) FROM truth GROUP BY arc").fetchall()))
