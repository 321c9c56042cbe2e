"""One patient's futures, token by token at temperature 1.

A `Writer` is a coroutine: it yields a token and its position, and is sent the chances of the next. So many can share
a batch, while each reads as if it had the model to itself.
"""

from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from prism_jobs.claims.table import Row, on_day, person_text
from prism_jobs.forecast.leads import Tokens
from prism_jobs.forecast.matching import Matcher, State
from prism_jobs.forecast.settings import Estimator, Task
from prism_jobs.model.encoding import Encoder

MAX_DRAWS = 500  # of one row's date. After a silence of many months, few that the model writes are late enough
DATE_LENGTH = len("2000-01-01")

T = TypeVar("T")
Asking = Generator[tuple[int, int], np.ndarray, T]


class Start(NamedTuple):
    prompt: list[int]
    last: Row
    as_of: date
    """The record is whole up to and including this day."""


class Rules(NamedTuple):
    """What all futures have in common."""

    encoder: Encoder
    matcher: Matcher
    tasks: Sequence[Task]
    estimator: Estimator
    leads: dict[Tokens, float]
    """Each with the chance that it is the one looked down."""
    room: int


class Hazard(NamedTuple):
    """Both chances are by outcome."""

    day: date
    met: np.ndarray
    """That the future's own next token would complete it."""
    counted: np.ndarray
    """The same, but that what lies at the end of a lead is counted when it is looked down, and not when it is taken."""


@dataclass
class Future:
    tokens: list[int]
    """From the prompt's last."""
    day: date
    state: State = field(default_factory=State)
    event: Tokens | None = None
    """What the present row has after its date. None between rows."""
    hazards: list[Hazard] = field(default_factory=list)
    happened: bool = False

    def copy(self) -> "Future":
        return replace(self, tokens=self.tokens.copy(), hazards=self.hazards.copy())


class Writer:
    def __init__(self, start: Start, rules: Rules) -> None:
        self._start = start
        self._encoder, self._matcher, self._tasks, self._estimator, self._leads, self._room = rules
        self._horizon = start.as_of + timedelta(max(task.days for task in self._tasks))
        self._read: list[int] = []

    def write(self, seeds: Iterable[str]) -> Asking[list[list[tuple[float, float]]]]:
        """For each seed and task, what `estimate` makes of one future."""
        found = []
        for seed in seeds:
            rng, whole = Random(seed), Future(self._start.prompt[-1:], self._start.as_of)
            stopped = yield from self._follow(whole, {task.outcome for task in self._tasks}, rng)
            if self._estimator == "reach":
                # Until an outcome happens, a future is just what it would be with that outcome banned. So all
                # outcomes share it, and only one that happened needs an ending of its own.
                for outcome, future in reversed(stopped.items()):
                    future.happened = False
                    future.hazards.pop()
                    yield from self._follow(future, {outcome}, rng, banned=outcome)
            futures = (stopped.get(task.outcome, whole) for task in self._tasks)
            found.append(
                [estimate(self._estimator, *pair, self._start.as_of) for pair in zip(futures, self._tasks, strict=True)]
            )
        return found

    def _follow(
        self, future: Future, watched: set[int], rng: Random, banned: int | None = None
    ) -> Asking[dict[int, Future]]:
        """As far as it can go or need go. Returns it as it was just before each outcome that happened."""
        matcher, stopped = self._matcher, dict[int, Future]()
        while len(stopped) < len(watched):
            if future.event is None:
                if not (yield from self._begin_row(future, rng)) or future.day > self._horizon:
                    break
                future.event = ()
                if self._leads and self._estimator != "counting":
                    yield from self._look_ahead(future, rng)
            if len(future.tokens) > self._room:
                break
            chances = yield from self._chances_after(future.tokens)
            tokens, completes = matcher.completing(future.state)
            if len(tokens):
                met = chances[tokens] @ completes
                future.hazards.append(Hazard(future.day, met, met * (future.event not in self._leads)))
                if banned is not None:
                    chances[tokens] *= 1 - completes[:, banned]
                    if not chances.any():
                        break
            token = _draw(chances.cumsum(), rng)
            state, happened = matcher.after(future.state, token)
            for outcome in sorted(happened & watched - stopped.keys()) if happened else ():
                stopped[outcome] = replace(future.copy(), happened=True)
            future.tokens.append(token)
            future.state, future.event = state, None if "\n" in matcher.texts[token] else (*future.event, token)
        return stopped

    def _look_ahead(self, future: Future, rng: Random) -> Asking[None]:
        """The chance that this row would take one lead, drawn at random, and complete an outcome at its end."""
        [lead] = rng.choices(list(self._leads), list(self._leads.values()))
        if len(future.tokens) + len(lead) > self._room:
            return
        state, reached = future.state, np.full(len(self._matcher.outcomes.codes), 1 / self._leads[lead])
        chances = yield from self._chances_after(future.tokens)
        for place, token in enumerate(lead, 1):
            state, happened = self._matcher.after(state, token)
            reached *= chances[token]
            reached[list(happened)] = 0
            chances = yield from self._chances_after([*future.tokens, *lead[:place]])
        tokens, completes = self._matcher.completing(state)
        future.hazards.append(Hazard(future.day, np.zeros_like(reached), reached * (chances[tokens] @ completes)))

    def _begin_row(self, future: Future, rng: Random) -> Asking[bool]:
        """Write PERSON and WHEN. They are drawn again until they are possible, which conditions the model on that.

        Banning single tokens would not: it would force a day on a year that the model had thought unlikely.
        """
        last, earliest = self._start.last, max(future.day, self._start.as_of + timedelta(1))
        ages = range(last.age, on_day(last, earliest, last.event).age + 2)
        people, known = tuple(person_text(age, last.sex) for age in ages), dict[Tokens, np.ndarray]()
        for _ in range(MAX_DRAWS):
            frame, text = Tokens(), ""
            while (when := _when(text, people, str(earliest))) is not None and len(when) < DATE_LENGTH:
                if frame not in known:
                    if len(future.tokens) + len(frame) > self._room:
                        return False
                    known[frame] = (yield from self._chances_after([*future.tokens, *frame])).cumsum()
                frame += (_draw(known[frame], rng),)
                text += self._matcher.texts[frame[-1]]
            if when and (day := _date(when)):
                # The age is put right, since a small model often turns the year and forgets the birthday.
                future.tokens += self._encoder.frame(on_day(last, day, last.event))
                future.state = State(today=future.state.today) if day == future.day else State()
                future.day = day
                return True
        return False

    def _chances_after(self, tokens: list[int]) -> Asking[np.ndarray]:
        """The model reads only what differs from the tokens that it read last."""
        kept, first = len(tokens) - 1, len(self._start.prompt) - 1
        while self._read[:kept] != tokens[:kept]:
            kept -= 1
        self._read = tokens.copy()
        for place in range(kept, len(tokens)):
            chances = yield tokens[place], first + place
        return chances


def _when(text: str, people: tuple[str, ...], earliest: str) -> str | None:
    """As much of the date as the start of a row has. None once it cannot be of this person, or is too early."""
    for person in people:
        if text.startswith(person):
            when = text[len(person) :]
            return when if earliest[: len(when)] <= when < "3" else None
    return "" if any(person.startswith(text) for person in people) else None


def _date(text: str) -> date | None:
    with suppress(ValueError):
        if str(day := date.fromisoformat(text)) == text:
            return day
    return None


def _draw(cumulative: np.ndarray, rng: Random) -> int:
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))


def estimate(estimator: Estimator, future: Future, task: Task, as_of: date) -> tuple[float, float]:
    """Unbiased for two chances: that the outcome happens in time, and that a future breaks off before it can tell."""
    horizon, chance, spared = as_of + timedelta(task.days), 0.0, 1.0
    for day, met, counted in future.hazards:
        if day <= horizon:
            chance += spared * counted[task.outcome]
            if estimator == "reach":  # without leads, this makes the sum 1 - prod(1 - h)
                spared *= 1 - met[task.outcome]
    short = future.day <= horizon
    if estimator == "counting":
        chance = short and future.happened
    return float(chance), float(spared * (short and not future.happened))
