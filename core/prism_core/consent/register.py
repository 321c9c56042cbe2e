"""What the store knows of an Ensemble's exclusion list: who is on it, and how far their erasure has come."""

import hashlib
import secrets
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from prism_core import zones
from prism_core.consent.lists import fold, read_list
from prism_core.errors import Breach, InputError
from prism_core.resources.base import Model
from prism_core.resources.ensemble import Ensemble
from prism_core.steps import Artifact
from prism_core.store import Store

REGISTER = "register.json"
LISTED = "listed"
"""The role under which a step reads the list."""


class People(Model):
    """A list without its ids. The salt keeps the file's digest, which manifests record, from telling who is in it."""

    salt: str
    erasures: dict[str, int] = {}
    """For each person, the number of the erasure that takes them."""

    def key(self, folded: str) -> str:
        return hashlib.sha256(f"{self.salt}{folded}".encode()).hexdigest()[:32]

    def __contains__(self, patient_id: str) -> bool:
        return self.key(fold(patient_id)) in self.erasures

    def through(self, erasure: int) -> Self:
        return self.model_copy(update={"erasures": {key: n for key, n in self.erasures.items() if n <= erasure}})


class Batch(Model):
    people: int
    since: datetime
    """When the first of them was seen on the list."""


class Register(Model):
    ensemble: str
    digest: str
    """Of the file of People."""
    listed: int
    batch_days: float
    deadline_days: float
    begun: int = 0
    """How many erasures have begun. Each has a snapshot of its own."""
    waiting: Batch | None = None
    erasing: Batch | None = None
    erased: datetime | None = None
    """When the last erasure ended."""
    missed: datetime | None = None
    """The last deadline that an erasure ended after."""

    @property
    def ended(self) -> int:
        return self.begun - bool(self.erasing)

    @property
    def pending(self) -> int:
        return sum(batch.people for batch in (self.erasing, self.waiting) if batch)

    @property
    def deadline(self) -> datetime | None:
        return batch.since + timedelta(self.deadline_days) if (batch := self.erasing or self.waiting) else None

    @property
    def begins(self) -> datetime | None:
        """One erasure at a time, or a steady trickle of requests would keep any from ending."""
        return self.waiting.since + timedelta(self.batch_days) if self.waiting and not self.erasing else None

    def is_overdue(self, now: datetime) -> bool:
        return self.deadline is not None and now > self.deadline

    def begin(self) -> Self:
        return self.model_copy(update={"begun": self.begun + 1, "erasing": self.waiting, "waiting": None})

    def end(self, now: datetime) -> Self:
        missed = self.deadline if self.is_overdue(now) else self.missed
        return self.model_copy(update={"erasing": None, "erased": now, "missed": missed})

    def describe(self, now: datetime) -> str:
        said = [f"{self.listed:,} on the exclusion list"]
        if self.is_overdue(now):
            said.append(f"an erasure was due by {_time(self.deadline)} and has not ended")
        elif self.pending:
            start = f"begins on {_time(self.begins)}" if self.begins else "is under way"
            said.append(f"the erasure of {self.pending:,} {start}, and is due by {_time(self.deadline)}")
        elif self.erased and self.listed:
            said.append(f"all erased by {_time(self.erased)}")
        if self.missed:
            said.append(f"the erasure that was due by {_time(self.missed)} ended late")
        return "; ".join(said)


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def list_file(ensemble: str, digest: str) -> Artifact:
    """Named by its content, so that a change of the list never pulls it from under a step."""
    return Artifact(folder=f"{zones.exclusions_of(ensemble)}lists/", files={f"{digest[:16]}.json": digest})


def list_key(ensemble: str, digest: str) -> str:
    file = list_file(ensemble, digest)
    return file.folder + min(file.files)


def as_reads(register: Register | None) -> dict[str, Artifact]:
    """Nothing for an empty list, so that it changes no step's id."""
    return {LISTED: list_file(register.ensemble, register.digest)} if register and register.listed else {}


def people_in(folder: Path) -> People:
    [path] = folder.iterdir()
    return People.model_validate_json(path.read_bytes())


def read_people(store: Store, register: Register) -> People:
    key = list_key(register.ensemble, register.digest)
    try:
        if hashlib.sha256(content := store.read(key)).hexdigest() == register.digest:
            return People.model_validate_json(content)
    except FileNotFoundError:
        pass
    raise Breach(f"{key} is missing or was changed; restore it")


def read_register(store: Store, ensemble: str) -> Register | None:
    key = zones.exclusions_of(ensemble) + REGISTER
    try:
        return Register.model_validate_json(store.read(key))
    except FileNotFoundError:
        return None
    except ValidationError:
        raise Breach(f"{key} is damaged; restore it") from None


def read_registers(store: Store) -> dict[str, Register]:
    """As they were last written, by Ensemble."""
    names = [key.split("/")[-2] for key in store.keys(zones.EXCLUSIONS) if key.endswith(f"/{REGISTER}")]
    return {name: register for name in names if (register := read_register(store, name))}


def write_register(store: Store, register: Register) -> None:
    store.write(zones.exclusions_of(register.ensemble) + REGISTER, register.model_dump_json(indent=1).encode())


def refresh(store: Store, ensemble: Ensemble, now: datetime) -> Register | None:
    """Read the Ensemble's list, and note who is new on it."""
    name, consent = ensemble.metadata.name, ensemble.spec.consent
    old = read_register(store, name)
    if consent is None:
        if old and old.listed:
            raise InputError(
                f"Ensemble {name} has no spec.consent, and last had {old.listed:,} on its exclusion list; "
                "put spec.consent back. If nobody is excluded any more, give it a list with only the line patient_id"
            )
        return old
    ids = read_list(consent.location)
    known = read_people(store, old) if old else People(salt=secrets.token_hex(16))
    coming = old.begun + 1 if old else 1
    erasures = {key: known.erasures.get(key, coming) for key in sorted(map(known.key, ids))}
    content = People(salt=known.salt, erasures=erasures).model_dump_json().encode()
    waiting, since = list(erasures.values()).count(coming), old.waiting.since if old and old.waiting else now
    changes = {
        "ensemble": name,
        "digest": hashlib.sha256(content).hexdigest(),
        "listed": len(erasures),
        "batch_days": consent.batch_days,
        "deadline_days": consent.deadline_days,
        "waiting": Batch(people=waiting, since=since) if waiting else None,
    }
    new = Register.model_validate(dict(old or {}) | changes)
    if not old or new.digest != old.digest:
        store.write(list_key(name, new.digest), content)
    if new != old:
        write_register(store, new)
    return new
