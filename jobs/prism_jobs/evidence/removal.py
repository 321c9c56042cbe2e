"""Finding a few rows of a history without which one model no longer fires, in a bounded number of votes.

A lead-up is redundant, so no single row matters. Rows go out in groups that share a code until the model is silent,
and then come back, the oldest first, for as long as it stays so.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from prism_jobs.claims.table import Row, codes_of

MAX_VOTES = 10  # for each history
MAX_ROWS = 60  # a larger set explains little, and would not fit on a page
TELLING_SHARE = 0.1  # the first try takes out each code with this much of the weight of the history's most telling

Removal = frozenset[int]
"""Places in a history."""
Search = Generator[Removal, bool, None]
"""Yields a removal to try, and is told whether the model still fired."""


class Group(NamedTuple):
    weight: float
    places: list[int]


def without(rows: Sequence[Row], removal: Iterable[int]) -> list[Row]:
    gone = set(removal)
    return [row for place, row in enumerate(rows) if place not in gone]


def telling_codes(fired_on: Iterable[Sequence[Row]], others: Iterable[Sequence[Row]]) -> dict[str, float]:
    """How much more often each code is in the histories that a model fired on. It only decides what is tried first."""

    def holding(histories: Iterable[Sequence[Row]]) -> tuple[Counter[str], int]:
        held, total = Counter[str](), 0
        for rows in histories:
            held.update({code for row in rows for code in codes_of(row.event)})
            total += 1
        return held, total

    (ours, our_total), (theirs, their_total) = holding(fired_on), holding(others)
    return {
        code: count / our_total * math.log(count / our_total * (their_total + 1) / (theirs[code] + 1))
        for code, count in ours.items()
    }


def find_removals(
    histories: Sequence[Sequence[Row]],
    weights: Mapping[str, float],
    least_rows: int,
    fires: Callable[[list[list[Row]]], list[bool]],
) -> list[list[list[int]]]:
    """For each history up to three sets of rows for all the models to vote without. All searches advance together."""
    found: list[list[Removal]] = [[] for _ in histories]
    groups = [_groups(rows, weights, least_rows) for rows in histories]
    searches = [_search(own) for own in groups]
    trying = {turn: removal for turn, search in enumerate(searches) if (removal := next(search, None))}
    for _ in range(MAX_VOTES):
        if not trying:
            break
        asked, trying = trying, {}
        votes = fires([without(histories[turn], removal) for turn, removal in asked.items()])
        for (turn, removal), fired in zip(asked.items(), votes, strict=True):
            if not fired:
                found[turn].append(removal)
            try:
                trying[turn] = searches[turn].send(fired)
            except StopIteration:
                continue
    return [_candidates(silenced, own) for silenced, own in zip(found, groups, strict=True)]


def _candidates(silenced: list[Removal], groups: list[Group]) -> list[list[int]]:
    """The smallest set is only just enough for this model, so two wider ones go with it, for the others."""
    if not (small := [removal for removal in silenced if len(removal) <= MAX_ROWS]):
        return []
    first, least = small[0], small[-1]
    if len(first) > 2 * len(least):
        third = min(small, key=lambda removal: abs(len(removal) - math.sqrt(len(first) * len(least))))
    else:
        third = first
        for group in groups:
            if len(wider := third.union(group.places)) <= min(2 * len(first), MAX_ROWS):
                third = wider
    return sorted(map(sorted, {least, first, third}), key=len)


def _groups(rows: Sequence[Row], weights: Mapping[str, float], least_rows: int) -> list[Group]:
    """Each row goes with its most telling code. The least telling groups stay, so that a history is left."""
    by_code = defaultdict[tuple[float, str], list[int]](list)
    for place, row in enumerate(rows):
        weighted = ((weights.get(code, 0), code) for code in codes_of(row.event))  # weights come from a sample
        by_code[max(weighted, default=(-math.inf, ""))].append(place)
    groups, room = [], len(rows) - least_rows
    for (weight, _), places in sorted(by_code.items(), reverse=True):
        if len(places) <= room:
            groups.append(Group(weight, places))
            room -= len(places)
    return groups


def _search(ranked: list[Group]) -> Search:
    groups, loud = [group.places for group in ranked], 0
    count = max(sum(group.weight > TELLING_SHARE * ranked[0].weight for group in ranked), 1)
    while (yield frozenset(chain.from_iterable(groups[:count]))):
        if count == len(groups):
            return
        count, loud = min(2 * count, len(groups)), count
    removed = yield from _shortest_start(groups[:count], loud)
    removed = yield from _shortest_start([[place] for place in sorted(removed, reverse=True)], 0)
    for places in (*reversed(groups), *([place] for place in sorted(removed))):
        fewer = removed.difference(places)
        if fewer and fewer != removed and not (yield fewer):
            removed = fewer


def _shortest_start(parts: list[list[int]], loud: int) -> Generator[Removal, bool, Removal]:
    """By bisection, given that the model fires without the first `loud` parts and is silent without all."""
    quiet = len(parts)
    while quiet - loud > 1:
        middle = (loud + quiet) // 2
        if (yield frozenset(chain.from_iterable(parts[:middle]))):
            loud = middle
        else:
            quiet = middle
    return frozenset(chain.from_iterable(parts[:quiet]))
