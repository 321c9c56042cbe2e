"""The cohort step: a run's prompts, built in intake."""

import json

from prism_core.workspace import Facts, Workspace
from prism_jobs.voting import evaluation_cohort, screening_cohort
from prism_jobs.voting.tickets import FACTS


def run(work: Workspace) -> Facts:
    build = evaluation_cohort.build if work.params["mode"] == "Evaluate" else screening_cohort.build
    facts = build(work)
    work.output(FACTS).write_text(json.dumps(facts))
    return facts
