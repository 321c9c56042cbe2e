from collections import Counter
from datetime import date

import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin

from prism_jobs.forecast.cohort import Cohort, Patient
from prism_jobs.forecast.conformal import answer, fit_rule, scores_of
from prism_jobs.forecast.report import failures_of, report_on
from prism_jobs.forecast.sampling import Estimates, Question
from prism_jobs.forecast.settings import Settings, Task
from support import history

SETTINGS = Settings(manifest="-", outcomes=[{"name": "falls", "codes": ["ICD-W19"], "within_days": [365]}])


def people(count, seed, rate=0.1, apart=1.8):
    labels = (rng := np.random.default_rng(seed)).random(count) < rate
    return 1 / (1 + np.exp(3 - rng.normal(apart * labels))), labels


def answers_for(scores, rule, error=0.0):
    chance = np.reshape(scores, (-1, 1))
    return answer(Estimates(chance, chance * 0 + error, chance * 0, chance * 0), SETTINGS.tasks, [rule], 0.05)


class AsScored(ClassifierMixin, BaseEstimator):
    def fit(self, scores, labels):
        self.classes_, self.n_features_in_ = np.array([0, 1]), 1
        return self

    def predict_proba(self, scores):
        return np.column_stack([1 - scores[:, 0], scores[:, 0]])

    def predict(self, scores):
        return self.predict_proba(scores).argmax(1)


@pytest.mark.filterwarnings("ignore:.*labels")
@pytest.mark.parametrize("label", [0, 1])
def test_each_label_is_in_the_sets_that_mapie_puts_it_in(label):
    (scores, labels), (new, _) = people(3000, 0), people(3000, 1)
    own = scores[labels == label, None]
    mapie = SplitConformalClassifier(AsScored().fit(own, None), confidence_level=0.9, conformity_score="lac")
    _, sets = mapie.conformalize(own, np.full(len(own), label)).predict_set(new[:, None])
    found = answers_for(new, fit_rule(scores, labels, 0.9))
    holds = (found.holds_no, found.holds_yes)[label][:, 0]
    assert (sets[:, label, 0] >= holds).all()  # it rounds its quantile up, by one patient at most
    assert (sets[:, label, 0] != holds).mean() < 0.02


def test_cases_are_covered_even_when_calibrated_on_few_and_at_another_rate():
    new, labels = people(4000, 0, rate=0.5)
    found = [answers_for(new, fit_rule(*people(400, seed, rate=0.06), 0.9)) for seed in range(1, 120)]
    assert 0.89 < np.mean([each.holds_yes[labels].mean() for each in found]) < 0.94
    assert 0.89 < np.mean([each.holds_no[~labels].mean() for each in found]) < 0.92


def test_no_set_is_empty_where_the_labels_lie_far_apart():
    found = answers_for(np.linspace(0, 1, 1000), fit_rule(*people(1000, 0, apart=6), 0.9))
    assert (found.holds_yes | found.holds_no).all()


def test_it_abstains_where_futures_disagree_or_broke_off():
    rule = fit_rule(*people(1000, 0), 0.9)
    assert answers_for([0.9], rule).raised.all()
    for found in (answers_for([0.9, 0.001], rule, error=0.06), answers_for([np.nan], rule)):
        assert found.abstained.all()
        assert not found.raised.any()


def test_a_short_horizon_borrows_from_the_longest_of_its_own_outcome():
    tasks = [Task(0, 73, ""), Task(0, 365, ""), Task(1, 30, "")]
    assert scores_of(np.array([[0, 1 - 0.9**5, 0.3]]), tasks)[0] == pytest.approx([0.05, 1 - 0.9**5, 0.3])


def report_for(regions, apart=2.5, followed=lambda place: True, error=lambda scores: 0):
    scores, labels = people(len(regions), 2, rate=0.3, apart=apart)
    question = Question(history("CPT-1"), date(2021, 6, 1), [True])
    patients = [
        Patient(f"P{place}", question, [followed(place)], [label], region, "clinician")
        for place, (label, region) in enumerate(zip(labels, regions, strict=True))
    ]
    found = answers_for(scores, fit_rule(*people(2000, 3, rate=0.3, apart=2.5), 0.9), error(scores[:, None]))
    return report_on(Cohort(patients, Counter()), found, SETTINGS, "digest")["tasks"]["falls-365"]


def test_a_small_group_is_not_named_and_cannot_be_worked_out_from_the_rest():
    regions = report_for(["north"] * 600 + ["south"] * 500 + ["east"] * 200 + ["Mrs Smith"] * 3)["by"]["region"]
    assert list(regions) == ["north", "south", "others"]
    assert regions["north"]["auroc"] > 0.9


def test_a_group_with_few_cases_has_a_range_and_no_scores():
    regions = report_for(["north"] * 600 + ["south"] * 25 + ["east"] * 25)["by"]["region"]
    assert regions["south"]["rate"] == [0, 0.4]
    assert regions["south"]["auroc"] is regions["south"]["brier"] is None


def test_the_censored_are_counted_and_in_no_figure():
    task = report_for(["north"] * 500, followed=lambda place: place >= 100)
    assert (task["censored"], task["all"]["patients"]) == (100, 400)


@pytest.mark.parametrize(
    ("patients", "apart", "reasons"),
    [(1000, 2.5, []), (1000, 1.2, ["of cases"]), (1000, 0, ["AUROC", "of cases"]), (20, 2.5, ["fewer than 11"])],
)
def test_a_task_is_released_only_if_it_holds_in_the_region(patients, apart, reasons):
    failures = list(failures_of(report_for(["north"] * patients, apart)["all"], SETTINGS))
    assert len(failures) == len(reasons)
    assert all(reason in failure for reason, failure in zip(reasons, failures, strict=True))


def test_a_task_that_abstains_on_everyone_it_would_raise_is_not_released():
    figures = report_for(["north"] * 1000, error=lambda scores: scores / 2)["all"]
    assert list(failures_of(figures, SETTINGS)) == ["it answers yes for no case, so it could only be silent"]
