"""Rows as token ids. A row is encoded on its own, so a prompt never changes when a continuation is attached."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from prism_core.codes import CODE
from prism_core.errors import Fault, InputError
from prism_jobs.claims.table import HEADER, ROW_END, Event, Row, event_text, person_text, render
from prism_jobs.model.rare_codes import Listed, generalised

SETTINGS = "table.json"
CACHED_PIECES = 1 << 17
SURVEYED_PATIENTS = 500
WHY_TOKENS = 8  # the least that a written row may spend on its last cell


class Encoder:
    def __init__(self, tokenizer: Tokenizer, context: int, row_limit: int = 0, listed: Listed | None = None) -> None:
        """`row_limit` is the most tokens that a written row may take. With `listed`, other codes are generalised."""
        tokenizer.encode_special_tokens = True  # in a description, "</s>" is four characters
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer, self.context, self.row_limit, self.listed = tokenizer, context, row_limit, listed
        self._start = tokenizer.encode("").ids[:1]
        self.header = self._start + self.text(HEADER)
        self.row_end = self.text(ROW_END)
        self._cells = set(tokenizer.get_added_tokens_decoder()) if tokenizer.token_to_id(HEADER) else None
        self._person = lru_cache(None)(lambda age, sex: self.text(person_text(age, sex)))
        self._day = lru_cache(None)(lambda day: self.text(str(day)))
        self.event = lru_cache(CACHED_PIECES)(lambda event: self.text(event_text(self.shown(event))))

    @classmethod
    def load(cls, folder: Path) -> "Encoder":
        settings = json.loads((folder / SETTINGS).read_text())
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        return cls(tokenizer, settings["contextTokens"], settings["rowTokens"], settings.get("listed"))

    def save(self, folder: Path) -> None:
        settings = {"contextTokens": self.context, "rowTokens": self.row_limit}
        (folder / SETTINGS).write_text(json.dumps(settings | ({} if self.listed is None else {"listed": self.listed})))

    def shown(self, event: Event) -> Event:
        return event if self.listed is None else generalised(event, self.listed)

    def text(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=False)

    def row(self, row: Row) -> list[int]:
        return self.frame(row) + self.event(row.event)

    def frame(self, row: Row) -> list[int]:
        """The start of a row: PERSON and WHEN."""
        return self._person(row.age, row.sex) + self._day(row.day)

    @cached_property
    def codes(self) -> dict[int, str]:
        """The tokens that are a whole service, drug or diagnosis, with its code."""
        cells = self.tokenizer.get_added_tokens_decoder().items()
        return {token: code[0] for token, cell in cells if (code := re.match(f"(?!NUCC-){CODE}", cell.content))}

    def spells(self, tokens: Sequence[int]) -> bool:
        """Whether any is a subword that the cell vocabulary has fallen back to."""
        return self._cells is not None and not self._cells.issuperset(tokens)

    def rows(self, rows: Sequence[Row]) -> list[int]:
        return [token for row in rows for token in self.row(row)]

    def fit_to(self, histories: Sequence[list[Row]]) -> None:
        """Check that the table survives this tokenizer, and set the row limit from the pool's own rows."""
        sample = [row._replace(event=self.shown(row.event)) for row in histories[0][:100]]
        if self.decode(self.header[len(self._start) :] + self.rows(sample)) != render(sample):
            raise InputError("spec.model.base: its tokenizer changes the table's text; choose a byte-level one")
        rows = [row for history in histories[:SURVEYED_PATIENTS] for row in history]
        whole = np.quantile([len(self.row(row)) for row in rows], 0.99)
        up_to_why = np.quantile([len(self.row(row._replace(event=(*row.event[:3], "")))) for row in rows], 0.99)
        self.row_limit = int(max(up_to_why + WHY_TOKENS, min(whole, self.context // 32)))

    def newest(self, rows: Sequence[Row], budget_rows: int) -> list[list[int]]:
        """As many of the newest rows as leave room for the header and for the whole budget."""
        room, kept = self.context - len(self.header) - budget_rows * self.row_limit, []
        for row in reversed(rows):
            if (room := room - len(tokens := self.row(row))) < 0:
                break
            kept.append(tokens)
        if not kept:
            raise Fault(
                f"a context of {self.context} tokens has no room for a history beside {budget_rows} rows of up to "
                f"{self.row_limit} tokens; raise model.contextTokens or lower budgetRows"
            )
        return kept[::-1]

    def prompt(self, rows: Sequence[Row], budget_rows: int) -> list[int]:
        return self.header + [token for tokens in self.newest(rows, budget_rows) for token in tokens]

    def windows(self, rows: Sequence[Row]) -> Iterator[list[Row]]:
        """A whole history in as many tables as it takes, each with room for its header."""
        window, room = list[Row](), self.context - len(self.header)
        used = 0
        for row in rows:
            if (size := len(self.row(row))) > room:
                raise Fault(f"one row takes {size} tokens; raise model.contextTokens above that")
            if used + size > room:
                yield window
                window, used = [], 0
            window.append(row)
            used += size
        yield window
