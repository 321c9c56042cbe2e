"""Everything that a person may be told. A model chooses among topics, and never writes a word of it.

No list of forbidden words could hold every diagnosis and every reassurance, so a topic is made of allowed words alone.
"""

from collections.abc import Iterable
from importlib.resources import files

from prism_core.errors import Fault

WORDS = frozenset(files(__package__).joinpath("topic_words.txt").read_text("utf-8").split())
MAX_WORDS = 6

HEADING, BULLET, NOTHING = "Topics to discuss with a clinician:", "- ", "Nothing to say."
NOTICE = (
    "This is not a diagnosis, and what it leaves out says nothing about your health.",
    "It is not clinically validated. If something worries you, see a clinician.",
)


def objection_to(topic: str) -> str | None:
    words = topic.split(" ")
    if len(words) > MAX_WORDS:
        return f"a topic has at most {MAX_WORDS} words"
    for word in words:
        if not word.isascii() or word.lower() not in WORDS:
            return f"{word[:40]!r} is not among the words that a person may be shown"
    return None


def check_topic(topic: str) -> str:
    if objection := objection_to(topic):
        raise ValueError(
            f"{objection}; name a part of the body or of daily life, as in 'your kidneys' or 'blood sugar' "
            "(`prism forecast words` lists them)"
        )
    return topic


def message(topics: Iterable[str]) -> str:
    """In alphabetical order, since any other would rank the risks."""
    listed = [BULLET + topic for topic in sorted({topic.lower() for topic in topics})]
    return guarded([*([HEADING, *listed] if listed else [NOTHING]), *NOTICE])


def guarded(lines: list[str]) -> str:
    for line in lines:
        is_topic = line.startswith(BULLET) and not objection_to(line.removeprefix(BULLET))
        if not is_topic and line not in (HEADING, NOTHING, *NOTICE):
            raise Fault("the guardrail stopped a line that is no allowed topic; calibrate or export again")
    return "\n".join(lines)
