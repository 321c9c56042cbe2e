"""A pool's tokenizer. In the cell vocabulary each frequent cell is one token, and the text is unchanged."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from prism_core.codes import CODE
from prism_core.resources.privacy import Privacy
from prism_jobs.claims.table import BETWEEN, HEADER, ROW_END, Event, Row, person_text, render
from prism_jobs.model.rare_codes import NEXT_DIAGNOSIS, SUPPLY, Listed, event_of, is_kept

EOS = "<|endoftext|>"
MIN_PATIENTS = Privacy().min_patients
MAX_CELLS = 16_384
SUBWORDS = {"cell": 1024, "subword": 4096}  # for `tiny`, which has no tokenizer of its own
YEARS_AROUND = 7  # training moves histories by up to five years, and a continuation runs on from there
AGES = range(111)
DAYS = [f"{date(2000, 1, 1) + timedelta(day):%m-%d}" for day in range(366)]

PUBLIC_YEARS = range(1990, 2071)

_SUPPLY = re.compile(rf"(?={SUPPLY} \| $)")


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
        *NEXT_DIAGNOSIS.split(why),
    ]
    return [piece for piece in pieces if piece]


def build_tokenizer(
    histories: Sequence[list[Row]],
    vocabulary: str,
    base: Path | None,
    min_patients: int = MIN_PATIENTS,
    keep: Collection[str] = (),
) -> Tokenizer:
    patients = Counter[str]()
    for rows in histories:
        patients.update({cell for event in {row.event for row in rows} for cell in cells_of(event)})
    kept = {cell for cell in patients if keep and (code := re.search(CODE, cell)) and is_kept(code[0], keep)}
    ranked = sorted(patients, key=lambda cell: (cell not in kept, -patients[cell], cell))
    cells = [cell for cell in ranked[:MAX_CELLS] if patients[cell] >= min_patients or cell in kept]
    first, last = min(rows[0].day for rows in histories), max(rows[-1].day for rows in histories)
    frame = _frame({rows[0].sex for rows in histories}, range(first.year - YEARS_AROUND, last.year + YEARS_AROUND + 1))
    spelled = ranked[len(cells) :] if vocabulary == "cell" else map(render, histories)
    if min_patients > MIN_PATIENTS:  # or the words of a suppressed code could become subwords
        spelled = cells * 2
    return _assembled([*frame, *cells], spelled, vocabulary, base)


def public_tokenizer(listed: Listed, vocabulary: str, base: Path | None) -> Tokenizer:
    """It depends on no patient."""
    cells = list(dict.fromkeys(cell for text in ("", *listed.values()) for cell in cells_of(event_of(text))))
    return _assembled([*_frame({""}, PUBLIC_YEARS), *cells], [] if vocabulary == "cell" else cells, vocabulary, base)


def _assembled(cells: list[str], spelled: Iterable[str], vocabulary: str, base: Path | None) -> Tokenizer:
    tokenizer = (
        Tokenizer.from_file(str(base / "tokenizer.json")) if base else _train_subwords(spelled, SUBWORDS[vocabulary])
    )
    if vocabulary == "cell":
        tokenizer.add_tokens([AddedToken(text, normalized=False) for text in cells])
    return tokenizer


def _frame(sexes: set[str], years: range) -> Iterator[str]:
    """Every age and date has a token, seen or not: screening meets older people and later years."""
    yield from (HEADER, BETWEEN, ROW_END)
    yield from (person_text(age, sex) for sex in sorted({"female", "male"} | sexes) for age in AGES)
    yield from (f"{year}-" for year in years)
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
