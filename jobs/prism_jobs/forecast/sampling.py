"""The chance of each task for many patients: futures in batches, and more of them where they disagree."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple, Protocol

import numpy as np

from prism_core.errors import Fault
from prism_core.steps import digest_of
from prism_jobs.claims.table import HEADER, Row
from prism_jobs.forecast.futures import Rules, Start, Writer
from prism_jobs.forecast.leads import Lead
from prism_jobs.forecast.matching import Matcher, Outcomes
from prism_jobs.forecast.settings import Sampling, Task
from prism_jobs.model.encoding import Encoder
from prism_jobs.voting.engine import NOT_A_NUMBER

FUTURES_A_WRITER = 8  # one after another, so that they share the reading of the prompt
PATIENTS_AT_ONCE = 1024


class Scorer(Protocol):
    """A model that holds one batch at a time."""

    vocabulary: int
    at_once: int

    def start(self, prompts: list[list[int]], room: int) -> None:
        """Read all but the last token of each prompt. They come longest first."""

    def step(self, tokens: Sequence[int], positions: Sequence[int]) -> np.ndarray:
        """Read a token of each sequence, in place of any from that position on, and give the logits of the next."""

    def keep(self, places: Sequence[int]) -> None:
        """The sequences at these places become the batch. Only those beyond its new size move."""


class Loaded(NamedTuple):
    scorer: Scorer
    encoder: Encoder


class Question(NamedTuple):
    history: list[Row]
    as_of: date
    asked: Sequence[bool]
    """The tasks whose precision matters."""


class Estimates(NamedTuple):
    """Each is by patient and task."""

    chance: np.ndarray
    """Among futures that could tell. Not a number if too few could."""
    error: np.ndarray
    unfinished: np.ndarray
    futures: np.ndarray


class Sampler:
    def __init__(
        self, model: Loaded, outcomes: Outcomes, leads: Sequence[Lead], tasks: Sequence[Task], settings: Sampling
    ) -> None:
        (self._scorer, encoder), self._settings = model, settings
        matcher, total = Matcher(outcomes, encoder, self._scorer.vocabulary), sum(lead.weight for lead in leads)
        self._banned = np.flatnonzero([text in ("", HEADER) for text in matcher.texts])  # a model never stops
        self._rows = encoder.context // 2 // encoder.row_limit
        shares = {lead.tokens: lead.weight / total for lead in leads}
        self._rules = Rules(encoder, matcher, tasks, settings.estimator, shares, self._rows * encoder.row_limit)
        self.tokens = 0
        """How many the model has read beyond the prompts."""

    def estimate(self, questions: Sequence[Question], progress: Callable[[int], None] = lambda done: None) -> Estimates:
        found = []
        for first in range(0, len(questions), PATIENTS_AT_ONCE):
            found += self._settle(questions[first : first + PATIENTS_AT_ONCE], progress)
        return Estimates(
            *np.reshape(found, (len(questions), len(Estimates._fields), len(self._rules.tasks))).swapaxes(0, 1)
        )

    def _settle(self, questions: Sequence[Question], progress: Callable[[int], None]) -> list[Estimates]:
        """Double a patient's futures until every estimate is precise enough, or they have had their most."""
        settings = self._settings
        starts = [Start(self._rules.encoder.prompt(rows, self._rows), rows[-1], as_of) for rows, as_of, _ in questions]
        drawn: list[list[list[tuple[float, float]]]] = [[] for _ in questions]
        found, had, wanted = dict[int, Estimates](), 0, settings.min_futures
        unsettled = sorted(range(len(starts)), key=lambda patient: -len(starts[patient].prompt))
        while unsettled:
            shares = [range(wanted)[first : first + FUTURES_A_WRITER] for first in range(had, wanted, FUTURES_A_WRITER)]
            work, unsettled = [(patient, share) for patient in unsettled for share in shares], []
            for first in range(0, len(work), self._scorer.at_once):
                batch = work[first : first + self._scorer.at_once]
                written = self._write([(starts[patient], share) for patient, share in batch])
                for (patient, _), futures in zip(batch, written, strict=True):
                    drawn[patient] += futures
                    if len(drawn[patient]) == wanted:
                        found[patient] = own = summarise(np.array(drawn[patient]), settings.max_unfinished)
                        unsure = np.any((own.error > settings.max_error) & questions[patient].asked)
                        if unsure and wanted < settings.max_futures:
                            unsettled.append(patient)
                        else:
                            progress(1)
            had, wanted = wanted, min(2 * wanted, settings.max_futures)
        return [found[patient] for patient in range(len(starts))]

    def _write(self, batch: list[tuple[Start, range]]) -> list[list[list[tuple[float, float]]]]:
        """A future's seed comes from its prompt and number, so nobody's forecast depends on who else is asked."""
        self._scorer.start([start.prompt for start, _ in batch], self._rules.room)
        writers = []
        for start, numbers in batch:
            seed = digest_of([self._settings.seed, start.prompt, str(start.as_of)])
            writers.append(Writer(start, self._rules).write([f"{seed} {number}" for number in numbers]))
        active, asks, written = list(range(len(batch))), [next(writer) for writer in writers], {}
        while active:
            self.tokens += len(active)
            logits = self._scorer.step(*zip(*(asks[index] for index in active), strict=True))
            for index, chances in zip(active, self._chances(logits), strict=True):
                try:
                    asks[index] = writers[index].send(chances)
                except StopIteration as end:
                    written[index] = end.value
            if (size := len(batch) - len(written)) < len(active):
                fillers = (place for place in range(size, len(active)) if active[place] not in written)
                places = [next(fillers) if active[place] in written else place for place in range(size)]
                self._scorer.keep(places)
                active = [active[place] for place in places]
        return [written[index] for index in range(len(batch))]

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        logits[:, self._banned] = -np.inf
        if not np.isfinite(best := logits.max(1, keepdims=True)).all():
            raise Fault(NOT_A_NUMBER)
        chances: np.ndarray = np.exp(logits - best).astype(np.float64)
        chances /= chances.sum(1, keepdims=True)
        return chances


def summarise(drawn: np.ndarray, max_unfinished: float) -> Estimates:
    """A future that broke off is no evidence either way: it leaves the denominator."""
    chances, unfinished = drawn[:, :, 0], drawn[:, :, 1].mean(0)
    told = np.where(unfinished <= max_unfinished, 1 - unfinished, np.nan)
    error = chances.std(0, ddof=1) / len(drawn) ** 0.5 / told
    return Estimates(np.minimum(chances.mean(0) / told, 1), error, unfinished, np.full(len(told), len(drawn)))
