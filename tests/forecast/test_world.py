import random
from datetime import date, timedelta

import numpy as np
import pytest

from prism_jobs.synth import background, pathways
from support import message, prism


def test_outcomes_happen_as_often_as_the_true_risks_say():
    as_of, told, happened = date(2024, 6, 1), [], []
    for number in range(12_000):
        who = background.person(rng := random.Random(number))
        if who.first_day < as_of and who.last_day == background.LAST_DAY:
            lines, risks = pathways.live(who, rng)
            for pathway in pathways.PATHWAYS:
                days = [day for day, service in lines if service in pathway.outcomes and day > as_of]
                told.append([risk for risk in risks if risk.outcome == pathway.name and risk.since <= as_of][-1].within)
                happened.append([any(day <= as_of + timedelta(n) for day in days) for n in pathways.HORIZONS])
    told, happened = np.array(told), np.array(happened)
    for group in (told[:, 2] < 0.05, (told[:, 2] >= 0.05) & (told[:, 2] < 0.3), told[:, 2] >= 0.3):
        for expected, seen in zip(told[group].sum(0), happened[group].sum(0), strict=True):
            assert seen == pytest.approx(expected, abs=3.5 * expected**0.5)


def test_the_world_is_not_planted_in_other_claims(tmp_path):
    done = prism("synth", "--world", "risks", "--background", tmp_path, "--out", tmp_path / "out", status=2)
    assert "leave out --background" in message(done)
