import pytest

from prism_core.errors import Fault, InputError
from prism_jobs.forecast import guardrail
from prism_jobs.forecast.settings import load_settings
from support import ROOT

FORBIDDEN = [
    "diabetes",
    "kidney failure",
    "heart attack",
    "high blood pressure",
    "you have it",
    "your heart is fine",
    "no heart care",
    "12% kidney",
    "kidney risk",
    "stop your medicines",
    "\u212aidney",
    "h\u0435art",
    "heart\nNothing to say.",
    "heart\x1b[2J",
    "",
    "heart " * 6 + "heart",
]


@pytest.mark.parametrize("topic", FORBIDDEN)
def test_a_diagnosis_a_number_or_a_reassurance_never_reaches_a_person(topic):
    with pytest.raises(ValueError, match="name a part of the body"):
        guardrail.check_topic(topic)
    if topic.isascii():
        with pytest.raises(Fault, match="guardrail"):
            guardrail.message([topic])


def test_a_line_that_is_no_topic_is_stopped_too():
    with pytest.raises(Fault, match="guardrail"):
        guardrail.guarded([guardrail.NOTHING, "You are well."])


def test_topics_are_not_ranked_or_repeated():
    said = guardrail.message(["your kidneys", "Blood sugar", "your kidneys"])
    assert said.splitlines()[:3] == [guardrail.HEADING, "- blood sugar", "- your kidneys"]


def test_nothing_to_say_is_no_reassurance():
    assert guardrail.message([]).splitlines() == ["Nothing to say.", *guardrail.NOTICE]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("kidney health", "kidney disease", r"line 11: .*topic: 'disease' is not among"),
        ("[ICD-N17]", "[N17]", r"line 8: .*write its system first"),
        ("[365]", "[3650]", r"line 14: .*365"),
        ("name: kidneys", "name: breathing", "two outcomes are named breathing"),
        ("minFutures: 4", "minFutures: 40", "raise maxFutures"),
        ("sampling:", "samplng:", "did you mean sampling"),
        ("manifest:", "kind: Ensemble\nmanifest:", "not a forecast's file"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_its_fix(tmp_path, old, new, said):
    (path := tmp_path / "f.yaml").write_text((ROOT / "examples/forecast/outcomes.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=said):
        load_settings(path)
