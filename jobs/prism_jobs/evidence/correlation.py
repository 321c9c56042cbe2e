"""Whether the models err on the same patients. Where they do, asking more of them removes no error."""

from typing import Any

import numpy as np

PAIRS_SHOWN, MIN_SHARED_ERRORS = 3, 2


def correlate(errors: np.ndarray, eligible: np.ndarray, voters: list[int]) -> dict[str, Any]:
    """Both have a row for each patient and a column for each model. A figure that needs an error is None without."""
    wrong, asked = (errors & eligible).astype(float), eligible.astype(float)
    # For each pair of models, over the patients that both were asked about.
    patients, shared, first = asked.T @ asked, wrong.T @ wrong, wrong.T @ asked
    pairs = ~np.eye(len(voters), dtype=bool)
    alone, again = _ratio(wrong.sum(), asked.sum()), _ratio(shared[pairs].sum(), first[pairs].sum())
    correlation = None if alone is None or again is None else _ratio(again - alone, 1 - alone)
    spread = np.sqrt(first * (patients - first) * first.T * (patients - first.T))
    comparable = np.argwhere(np.triu((shared >= MIN_SHARED_ERRORS) & (spread > 0), 1))
    phi = (patients * shared - first * first.T)[*comparable.T] / spread[*comparable.T]
    closest = np.argsort(-phi, kind="stable")[:PAIRS_SHOWN]
    return {
        "patients": len(errors),
        "errors": int(wrong.sum()),
        "errorRate": alone,
        "errorRateGivenAnother": again,
        "correlation": correlation,
        "anyWrong": int(wrong.any(axis=1).sum()),
        "allWrong": int((wrong.sum(axis=1) == asked.sum(axis=1)).sum()),
        "closestPairs": [
            {"pools": [voters[a], voters[b]], "sharedErrors": int(shared[a, b]), "correlation": round(float(value), 4)}
            for (a, b), value in zip(comparable[closest], phi[closest], strict=True)
        ],
    }


def _ratio(part: float, whole: float) -> float | None:
    return round(float(part / whole), 7) if whole else None
