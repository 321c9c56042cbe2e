"""The starts of rows that outcomes tend to come after.

A row names its place, provider and service before its diagnosis. So most of a fracture's rarity is that of the
emergency room, and a few futures may hold no token at which a fracture has any chance. Looking down a lead at each
row, whether or not the future then takes it, finds that chance.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from prism_core.resources.base import Model
from prism_jobs.claims.table import Event, Row
from prism_jobs.evidence.subgroups import MIN_CELL
from prism_jobs.forecast.matching import Matcher, Outcomes, State
from prism_jobs.model.encoding import Encoder

Tokens = tuple[int, ...]


class Lead(Model):
    tokens: Tokens
    """From the end of the date, up to the token that completed an outcome."""
    weight: float
    """How often it is the one looked down. A poor choice of leads or weights costs precision, and biases nothing."""


def find_leads(histories: Iterable[list[Row]], encoder: Encoder, outcomes: Outcomes) -> list[Lead]:
    """Each outcome has an equal weight to share among its leads."""
    matcher = Matcher(outcomes, encoder, encoder.tokenizer.get_vocab_size())
    rows, patients = Counter[Event](), defaultdict[tuple[int, Tokens], set[int]](set)
    leading = dict[Event, list[tuple[int, Tokens]]]()
    for patient, history in enumerate(histories):
        rows.update(events := [row.event for row in history])
        for event in events:
            if event not in leading:
                leading[event] = _leads_in(encoder.event(event), matcher)
            for pair in leading[event]:
                patients[pair].add(patient)
    sizes = {pair: len(own) for pair, own in patients.items() if len(own) >= MIN_CELL}
    totals, weights, taken = Counter[int](), defaultdict[Tokens, float](float), Counter[Tokens]()
    for (outcome, _), size in sizes.items():
        totals[outcome] += size
    for (outcome, lead), size in sizes.items():
        weights[lead] += size / totals[outcome] / len(totals)
    for event, count in rows.items():
        tokens = tuple(encoder.event(event))
        taken.update({tokens[:end]: count for end in range(len(tokens)) if tokens[:end] in weights})
    # A lead that futures take by themselves more often than it would be looked down is better left to them.
    useful = (lead for lead in sorted(weights) if weights[lead] > taken[lead] / rows.total())
    return [Lead(tokens=lead, weight=weights[lead]) for lead in useful]


def _leads_in(tokens: list[int], matcher: Matcher) -> list[tuple[int, Tokens]]:
    state, found = State(today=matcher.outcomes.paired), []
    for place, token in enumerate(tokens):
        state, happened = matcher.after(state, token)
        found += [(outcome, tuple(tokens[:place])) for outcome in happened]
    return found
