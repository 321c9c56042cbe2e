"""Stored examples as the pairs that a preference objective learns from: a prompt, a chosen and a rejected ending."""

from collections.abc import Iterator
from typing import NamedTuple

from prism_jobs.claims.table import Row
from prism_jobs.examples.continuations import Histories, chosen, rejected
from prism_jobs.examples.extraction import CASES, Example, cut_near
from prism_jobs.examples.marking import Marker


class Pair(NamedTuple):
    prompt: list[Row]
    chosen: list[Row]
    rejected: list[Row]
    control: bool


def pairs_of(examples: list[Example], histories: Histories, marker: Marker) -> Iterator[Pair]:
    """UNTESTED patients are cut at the lengths of cases, in turn. An example with no ordinary row gives no pair."""
    lengths = [example.cut for example in examples if example.kind in CASES]
    for turn, example in enumerate(examples):
        rows = histories[example.patient]
        if example.kind == "UNTESTED":
            example = example._replace(cut=cut_near(rows, min(lengths[turn % len(lengths)], len(rows) - 1)))
        endings = chosen(example, histories, marker), rejected(example, histories, marker)
        if example.cut and all(endings):
            yield Pair(rows[: example.cut], *endings, example.kind not in CASES)
