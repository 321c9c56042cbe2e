"""The rules of a vote, whichever engine writes the tokens."""

from itertools import cycle, islice

from prism_jobs.claims.table import COLUMNS, ROW_END, codes_in
from prism_jobs.examples.marking import holds_test
from prism_jobs.model.encoding import Encoder


class Continuation:
    """It ends when it has fired or has written its whole budget of rows, and at no other time."""

    def __init__(self, encoder: Encoder, tests: list[str], budget_rows: int) -> None:
        self._encoder, self._tests, self._budget = encoder, tests, budget_rows
        self._row: list[int] = []
        self._last_row_tokens = 1
        self._closing: list[int] = []
        self._codes: set[str] = set()
        self.tokens: list[int] = []
        self.rows: list[str] = []
        self.fired = self.done = False

    def add(self, token: int, has_newline: bool) -> int:
        """Take the model's next token, and return the one to feed back to it.

        They differ only when a row runs on. It is then closed, so that a loop in one cell cannot use up the
        rows that the model is owed. Closing never completes a code.
        """
        encoder = self._encoder
        if self._closing:
            self.tokens.append(token := self._closing.pop(0))
            if not self._closing:
                self._end_row(encoder.decode(self._row), ROW_END)
            return token
        self.tokens.append(token)
        self._row.append(token)
        if has_newline and (text := encoder.decode(self._row)).endswith(ROW_END) and text.count("|") > len(COLUMNS):
            self._end_row(text)
        elif len(self._row) + len(encoder.row_end) >= encoder.row_limit:
            self._closing = list(encoder.row_end)
        return token

    @property
    def expected(self) -> int:
        """How many more tokens it takes, if rows go on repeating the last."""
        return max((self._budget - len(self.rows)) * self._last_row_tokens - len(self._row), 1)

    def guess(self, count: int) -> list[int]:
        """The next tokens, if rows go on repeating the last."""
        return list(islice(cycle(self.tokens[-self._last_row_tokens :] or [0]), count))

    def finish_closing(self) -> None:
        """Add the rest of a row's closing, if one has begun. The model has no say in it."""
        while self._closing:
            self.add(self._closing[0], has_newline=False)

    def _end_row(self, written: str, closing: str = "") -> None:
        self.rows.append(written + closing)
        self._row, self._last_row_tokens = [], len(self._row)
        if not self._codes.issuperset(codes := codes_in(written)):
            self._codes.update(codes)
            self.fired = holds_test(self._tests, self._codes)
        self.done = self.fired or len(self.rows) == self._budget
