"""What is kept of a calibration. It holds aggregates only, and is good for one primary and one snapshot."""

from collections.abc import Sequence
from datetime import date

from prism_core.errors import Fault, InputError
from prism_core.resources.base import Model
from prism_jobs.forecast.conformal import Answers, Rule, answer
from prism_jobs.forecast.leads import Lead
from prism_jobs.forecast.matching import Outcomes
from prism_jobs.forecast.sampling import Estimates, Loaded, Sampler
from prism_jobs.forecast.settings import Settings

RECIPE = 1  # raise it when the same file and primary would give other scores
CALIBRATION, REPORT = "calibration.json", "report.json"


class Calibration(Model):
    recipe: int = RECIPE
    settings: Settings
    pool: str
    primary: str
    """The digest of its files."""
    first_date: date = date.min
    last_date: date
    """Both are the snapshot's."""
    provenance: list[str]
    classes: dict[str, Sequence[str]]
    """Those of drugs that an outcome names by a class which their rows do not show."""
    leads: list[Lead]
    rules: list[Rule]
    failures: dict[str, list[str]]
    """By task, why it is not released for personal use."""

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes([outcome.codes for outcome in self.settings.outcomes], self.classes)

    def sampler(self, model: Loaded) -> Sampler:
        return Sampler(model, self.outcomes, self.leads, self.settings.tasks, self.settings.sampling)

    def answer(self, estimates: Estimates) -> Answers:
        return answer(estimates, self.settings.tasks, self.rules, self.settings.sampling.max_error)

    def check_released(self) -> None:
        if all(self.failures.values()):
            reasons = "".join(f"\n  {task}: {'; '.join(own)}" for task, own in self.failures.items())
            raise Fault(
                f"this model is not released for personal use, as no task passed on a held-out region:{reasons}"
            )

    def topics(self) -> dict[int, str]:
        """What a person may be told of, by the place of its task."""
        self.check_released()
        outcomes, tasks = self.settings.outcomes, enumerate(self.settings.tasks)
        found = {at: topic for at, t in tasks if (topic := outcomes[t.outcome].topic) and not self.failures[t.name]}
        if not found:
            raise InputError("no released outcome has a topic, so there could never be anything to say; give it one")
        return found
