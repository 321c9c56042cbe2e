"""The counting baseline: models that see how often each code occurs in a history, and neither order nor dates.

models = fit(*training_set(timelines, marker))     # one pool's training patients
fires = score(list(models.values()), prompts) > 0  # a column for each model
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_selection import chi2
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from prism_jobs.claims.table import Row, codes_of
from prism_jobs.claims.timelines import Timeline
from prism_jobs.examples.extraction import CASES, ROWS_BEFORE_TEST, cut_near, extract
from prism_jobs.examples.marking import Marker

FOLDS = 3
PENALTIES = (0.03, 0.3, 3.0, 30.0)  # scikit-learn's C
MAX_TREES, TREE_CODES = 80, 200  # trees need a dense table, so they get the codes that differ most by label
MAX_UNTESTED = 20_000
SCORED_AT_ONCE = 8192

History = Sequence[Row]
Folds = list[tuple[np.ndarray, np.ndarray]]


class Baseline(NamedTuple):
    codes: list[str]
    model: Any


def training_set(timelines: Iterable[Timeline], marker: Marker) -> tuple[list[History], list[bool], list[int]]:
    """The examples that an adapter learns from, as histories, labels and patients.

    Controls are cut where cases are, as for an adapter, or the length of a history would give its label away.
    """
    found, untested = list[tuple[History, bool, int]](), list[Timeline]()
    for timeline in timelines:
        patient, rows = timeline
        for example in extract(timeline, marker).examples:
            if example.kind in CASES:
                found.append((rows[: example.cut], True, patient))
            elif example.kind == "NOPE":
                cuts = sorted({cut_near(rows, example.pivot - away) for away in ROWS_BEFORE_TEST.values()})
                found += [(rows[:cut], False, patient) for cut in cuts if cut >= marker.definition.min_history_rows]
            elif len(untested) < MAX_UNTESTED:
                untested.append(timeline)
    lengths = [len(history) for history, case, _ in found if case]
    for turn, (patient, rows) in enumerate(untested):
        found.append((rows[: cut_near(rows, lengths[turn % len(lengths)])] or rows, False, patient))
    return [each[0] for each in found], [each[1] for each in found], [each[2] for each in found]


def fit(
    histories: Sequence[History], labels: Sequence[bool], patients: Sequence[int] | None = None
) -> dict[str, Baseline]:
    """`logistic` and `boosting`, each tuned by cross-validation that keeps a patient's histories together."""
    counts, codes = _counts(histories)
    cases = np.asarray(labels, bool)
    folds = _folds(cases, np.arange(len(cases)) if patients is None else np.asarray(patients))
    telling = np.sort(np.argsort(-chi2(counts, cases)[0], kind="stable")[:TREE_CODES])
    return {
        "logistic": Baseline(codes, _logistic(counts, cases, folds)),
        "boosting": Baseline([codes[at] for at in telling], _boosting(counts[:, telling].toarray(), cases, folds)),
    }


def score(baselines: Sequence[Baseline], histories: Sequence[History]) -> np.ndarray:
    """Log odds at equal class weights, a row for each history and a column for each baseline. Over 0 is a fire."""
    scores = np.zeros((len(histories), len(baselines)), np.float32)
    for start in range(0, len(histories), SCORED_AT_ONCE):
        counts, codes = _counts(histories[start : start + SCORED_AT_ONCE])
        counts.resize(counts.shape[0], len(codes) + 1)  # an empty column, for codes that none of these histories has
        places = {code: place for place, code in enumerate(codes)}
        for column, (known, model) in enumerate(baselines):
            own = counts[:, [places.get(code, len(codes)) for code in known]]
            table = own if isinstance(model, LogisticRegression) else own.toarray()
            scores[start : start + SCORED_AT_ONCE, column] = model.decision_function(table)
    return scores


def _counts(histories: Sequence[History]) -> tuple[csr_array, list[str]]:
    table = DictVectorizer()
    counts = table.fit_transform(Counter(chain.from_iterable(codes_of(row.event) for row in h)) for h in histories)
    return csr_array(counts).log1p(), table.feature_names_


def _folds(cases: np.ndarray, patients: np.ndarray) -> Folds:
    """None where a class is too small to be on both sides of every fold."""
    if min(len(set(patients[cases])), len(set(patients[~cases]))) < FOLDS:
        return []
    folds = StratifiedGroupKFold(FOLDS).split(cases, cases, patients)
    return [sides for sides in folds if all(0 < cases[side].sum() < len(side) for side in sides)]


def _weights(cases: np.ndarray) -> np.ndarray:
    return np.asarray(np.where(cases, 0.5 / cases.mean(), 0.5 / (1 - cases.mean())))


def _loss(scores: np.ndarray, cases: np.ndarray) -> float:
    return float(np.mean(_weights(cases) * np.logaddexp(0, np.where(cases, -scores, scores))))


def _logistic(counts: csr_array, cases: np.ndarray, folds: Folds) -> Any:
    def fitted(penalty: float, rows: Any) -> Any:
        return LogisticRegression(C=penalty, class_weight="balanced", max_iter=1000).fit(counts[rows], cases[rows])

    def loss(penalty: float) -> float:
        return sum(_loss(fitted(penalty, train).decision_function(counts[test]), cases[test]) for train, test in folds)

    return fitted(min(PENALTIES, key=loss) if folds else 1.0, slice(None))


def _boosting(counts: np.ndarray, cases: np.ndarray, folds: Folds) -> Any:
    def fitted(trees: int, rows: Any) -> Any:
        model = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=trees, max_depth=3, min_samples_leaf=10, max_bins=32, early_stopping=False
        )
        return model.fit(counts[rows], cases[rows], sample_weight=_weights(cases[rows]))

    losses = [
        [_loss(scores, cases[test]) for scores in fitted(MAX_TREES, train).staged_decision_function(counts[test])]
        for train, test in folds
    ]
    return fitted(int(np.argmin(np.sum(losses, axis=0))) + 1 if folds else MAX_TREES, slice(None))
