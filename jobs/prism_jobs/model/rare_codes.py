"""Generalising rare codes: a model is shown a code's nearest listed parent, or nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from prism_core.codes import CODE, patterns_for
from prism_jobs.claims.table import DIAGNOSIS_SEPARATOR, Event, Row

Listed = Mapping[str, str]
"""The text of each code, and of each drug's supply, that a model may see."""

NEXT_DIAGNOSIS = re.compile(f"{DIAGNOSIS_SEPARATOR}(?={CODE})")
SUPPLY = r" \[(?:#|DS:)[^\[]*\]"
_BEFORE_SUPPLY = re.compile(f"(?={SUPPLY}$)")
_ATC_LEVELS = (5, 4, 3, 1)


def parent_of(code: str) -> str | None:
    """Up to a diagnosis's category, or a drug's organ system. Other systems have no hierarchy."""
    system, _, value = code.partition("-")
    if system in ("ICD", "ICD9") and "." in value:
        return code[:-1].rstrip(".")
    if system == "ATC":
        level, _, product = value.partition("-")
        wider = (level[:length] for length in _ATC_LEVELS if length < len(level))
        return f"ATC-{parent}" if (parent := level if product else next(wider, None)) else None
    return None


def is_kept(code: str, keep: Collection[str]) -> bool:
    return bool(keep) and any(pattern in keep for pattern in patterns_for([code]))


def frequent(histories: Sequence[list[Row]], min_patients: int, keep: Collection[str]) -> Listed:
    """A parent counts only the patients whose own code is too rare, so every entry stands for enough of them."""
    patients, texts = defaultdict[str, set[int]](set), dict[str, str]()
    for patient, rows in enumerate(histories):
        for text in {text for event in {row.event for row in rows} for cell in _parts(event) for text in cell}:
            texts[name := _name(text)] = text
            if len(patients[name]) < min_patients:
                patients[name].add(patient)
    # A parent has its text only if it stands without its children, or the text would tell of a few patients.
    alone = {name for name in patients if len(patients[name]) >= min_patients}
    alone |= {name for name in patients if re.fullmatch(CODE, name) and is_kept(name, keep)}
    listed = {}
    for length in range(max(map(len, patients), default=0), 0, -1):
        for name in sorted(name for name in patients if len(name) == length):
            if name in alone or len(patients[name]) >= min_patients:
                listed[name] = texts[name] if name in alone else name
            elif parent := parent_of(name):
                patients[parent] |= patients[name]
    return listed


def generalised(event: Event, listed: Listed) -> Event:
    where, who, what, why = ([_shown(_name(text), listed) for text in cell] for cell in _parts(event))
    diagnoses = DIAGNOSIS_SEPARATOR.join(dict.fromkeys(filter(None, why)))
    return "".join(where), "".join(who), "".join(what) if what[0] else "", diagnoses


def event_of(text: str) -> Event:
    """A row with this code alone, in the column for its system."""
    column = {"POS": 0, "NUCC": 1, "ICD": 3, "ICD9": 3}.get(text.partition("-")[0], 2)
    where, who, what, why = (text * (place == column) for place in range(4))
    return where, who, what, why


def _parts(event: Event) -> Iterator[list[str]]:
    where, who, what, why = event
    yield from ([where], [who], _BEFORE_SUPPLY.split(what), NEXT_DIAGNOSIS.split(why))


def _name(text: str) -> str:
    return text.partition(": ")[0]


def _shown(name: str | None, listed: Listed) -> str:
    while name and name not in listed:
        name = parent_of(name)
    return listed[name] if name else ""
