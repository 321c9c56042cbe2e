"""A pool's tokenizer. In the cell vocabulary each frequent cell is one token, and the text is unchanged."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from prism_core.codes import CODE
from prism_jobs.claims.table import (
    BETWEEN,
    DIAGNOSIS_SEPARATOR,
    HEADER,
    ROW_END,
    Event,
    Row,
    person_text,
    render,
)

EOS = "<|endoftext|>"
MIN_PATIENTS = 2
MAX_CELLS = 16_384
SUBWORDS = {"cell": 1024, "subword": 4096}  # for `tiny`, which has no tokenizer of its own
YEARS_AROUND = 7  # training moves histories by up to five years, and a continuation runs on from there
AGES = range(111)
DAYS = [f"{date(2000, 1, 1) + timedelta(day):%m-%d}" for day in range(366)]

_NEXT_DIAGNOSIS = re.compile(f"{DIAGNOSIS_SEPARATOR}(?={CODE})")
_SUPPLY = re.compile(r"(?= \[(?:#|DS:)[^\[]*\] \| $)")


def cells_of(event: Event) -> list[str]:
    """An event's text in the pieces that may become tokens.

    A piece takes the bar that follows it, which saves a token and keeps a bare code from matching the start
    of a longer one. A drug's quantity is apart from the drug, and each diagnosis stands alone.
    """
    where, who, what, why = event
    pieces = [
        BETWEEN + where + BETWEEN,
        who + BETWEEN,
        *_SUPPLY.split(what + BETWEEN),
        *_NEXT_DIAGNOSIS.split(why),
    ]
    return [piece for piece in pieces if piece]


def build_tokenizer(histories: Sequence[list[Row]], vocabulary: str, base: Path | None) -> Tokenizer:
    patients = Counter[str]()
    for rows in histories:
        patients.update({cell for event in {row.event for row in rows} for cell in cells_of(event)})
    ranked = sorted(patients, key=lambda cell: (-patients[cell], cell))
    cells = [cell for cell in ranked[:MAX_CELLS] if patients[cell] >= MIN_PATIENTS]
    if base:
        tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
    else:
        spelled = ranked[len(cells) :] if vocabulary == "cell" else map(render, histories)
        tokenizer = _train_subwords(spelled, SUBWORDS[vocabulary])
    if vocabulary == "cell":
        tokenizer.add_tokens([AddedToken(text, normalized=False) for text in (*_frame(histories), *cells)])
    return tokenizer


def _frame(histories: Sequence[list[Row]]) -> Iterator[str]:
    """Every age and date has a token, seen or not: screening meets older people and later years."""
    yield from (HEADER, BETWEEN, ROW_END)
    sexes = sorted({"female", "male"} | {rows[0].sex for rows in histories})
    yield from (person_text(age, sex) for sex in sexes for age in AGES)
    first, last = min(rows[0].day for rows in histories), max(rows[-1].day for rows in histories)
    yield from (f"{year}-" for year in range(first.year - YEARS_AROUND, last.year + YEARS_AROUND + 1))
    yield from DAYS


def _train_subwords(texts: Iterable[str], size: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"\d{1,2}"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=[EOS],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
