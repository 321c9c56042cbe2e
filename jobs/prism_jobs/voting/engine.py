"""What the engines share. They differ only in who computes the next token."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prism_core.errors import Fault
from prism_core.workspace import Progress
from prism_jobs.claims.table import HEADER, Row
from prism_jobs.model.encoding import SETTINGS, Encoder
from prism_jobs.voting.continuation import Continuation

CONFIG = "config.json"
DESCRIPTION = (CONFIG, "tokenizer.json", SETTINGS)  # all of a primary that the rules need
NOT_A_NUMBER = "the model's output is not a number; its weights are damaged"

Prompt = list[int]


class Engine(ABC):
    prompts_at_once = 4096

    def __init__(self, primary: Path, tests: list[str], budget_rows: int) -> None:
        self.encoder, self._tests, self._budget = Encoder.load(primary), tests, budget_rows
        self._room = budget_rows * self.encoder.row_limit
        self.config = config = json.loads((primary / CONFIG).read_text())
        tokens = [[token] for token in range(config["vocab_size"])]
        texts = self.encoder.tokenizer.decode_batch(tokens, skip_special_tokens=True)
        self._has_newline = ["\n" in text for text in texts]
        # Special and unused tokens decode to nothing. With them and the header banned, the table can only go on.
        ends = np.atleast_1d(config["eos_token_id"]).tolist()
        self.banned: list[int] = ends + [t for t, text in enumerate(texts) if text in ("", HEADER) and t not in ends]

    def prompt(self, rows: Sequence[Row]) -> Prompt:
        return self.encoder.prompt(rows, self._budget)

    def fires(self, prompts: list[Prompt], steered: bool = True, progress: Progress | None = None) -> list[bool]:
        return [continuation.fired for continuation in self.continuations(prompts, steered, progress)]

    def continuations(
        self, prompts: list[Prompt], steered: bool = True, progress: Progress | None = None
    ) -> list[Continuation]:
        results = self._begin(prompts)
        self._write(prompts, results, steered, progress or (lambda share: None))
        return results

    def _begin(self, prompts: list[Prompt]) -> list[Continuation]:
        if any(len(prompt) + self._room > self.encoder.context for prompt in prompts):
            raise Fault("a prompt leaves no room for its whole budget")
        return [Continuation(self.encoder, self._tests, self._budget) for _ in prompts]

    @abstractmethod
    def _write(self, prompts: list[Prompt], results: list[Continuation], steered: bool, progress: Progress) -> None:
        """Give each continuation the likeliest token that is not banned, until it is done."""
