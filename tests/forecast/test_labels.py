from collections import Counter
from datetime import date

import pytest

from prism_jobs.claims.admission import admit
from prism_jobs.claims.database import connect
from prism_jobs.claims.intake import read_claims
from prism_jobs.claims.timelines import assign_pools
from prism_jobs.forecast import cohort
from prism_jobs.forecast.matching import Outcomes
from prism_jobs.forecast.settings import Settings
from support import NATIVE

AS_OF, OUTCOME = date(2023, 1, 1), "CPT-90935"
SETTINGS = Settings(manifest="-", outcomes=[{"name": "dialysis", "codes": [OUTCOME]}], min_history_rows=1)
# Their enrolment, the day of their outcome, and their labels at 30, 90 and 365 days or why they have none.
PEOPLE = {
    "well": (["2020-01-01,,"], None, [False, False, False]),
    "day-30": (["2020-01-01,,"], "2023-01-31", [True, True, True]),
    "day-31": (["2020-01-01,,"], "2023-02-01", [False, True, True]),
    "left": (["2020-01-01,2023-06-30,"], "2023-03-01", [False, True, None]),
    "renewed": (["2020-01-01,2023-01-15,", "2023-01-16,2024-12-31,"], None, [False, False, False]),
    "lapsed": (["2020-01-01,2023-02-15,", "2023-05-01,2024-12-31,"], None, [False, None, None]),
    "died": (["2020-01-01,2023-02-15,2023-02-15"], None, [False, False, False]),
    "same-day": (["2020-01-01,,"], "2023-01-01", cohort.NO_TASK),
    "gone": (["2020-01-01,2022-12-31,"], None, cohort.NOT_A_MEMBER),
    "going": (["2020-01-01,2023-01-20,"], "2023-01-10", cohort.SHORT_FOLLOW_UP),
    "unlisted": ([], None, cohort.NOT_A_MEMBER),
    "used": (["2020-01-01,,"], None, cohort.USED),
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder, left_out = tmp_path_factory.mktemp("labels"), Counter()
    claims = [f"{name},1960,female,2022-06-01,CPT-99213," for name in PEOPLE]
    claims += [f"{name},1960,female,{day},{OUTCOME}," for name, (_, day, _) in PEOPLE.items() if day]
    claims += ["well,1960,female,2024-12-31,CPT-99213,self", "well,1960,female,2022-07-01,CPT-99454,device"]
    members = [f"{name},{span}" for name, (spans, _, _) in PEOPLE.items() for span in spans]
    (folder / "claims.csv").write_text("\n".join([f"{NATIVE},provenance", *claims]))
    (folder / "members.csv").write_text("\n".join(["patient_id,coverage_start,coverage_end,death_date", *members]))
    with connect(folder) as db:
        read_claims(db, str(folder), folder)
        admit(db, {})
        assign_pools(db, 1, 0)
        patients = cohort.patients_in(db, "true", SETTINGS, Outcomes([[OUTCOME]], {}), left_out, AS_OF, {"used"})
        return {patient.id: patient for patient in patients}, left_out


def test_a_label_takes_follow_up_to_its_horizon_and_everyone_else_is_counted(found):
    patients, left_out = found
    labels = {
        name: [label if followed else None for label, followed in zip(own.labels, own.followed, strict=True)]
        for name, own in patients.items()
    }
    assert labels == {name: wanted for name, (*_, wanted) in PEOPLE.items() if isinstance(wanted, list)}
    assert left_out == Counter(wanted for *_, wanted in PEOPLE.values() if isinstance(wanted, str))


def test_nothing_after_the_day_is_in_the_history(found):
    well = found[0]["well"]
    assert [row.day for row in well.question.history] == [date(2022, 6, 1), date(2022, 7, 1)]
