"""The cohort step: a run's prompts, built in intake."""

import json

import pyarrow.parquet as pq

from prism_core.codes import parts
from prism_core.workspace import Facts, Workspace
from prism_jobs.voting import evaluation_cohort, screening_cohort
from prism_jobs.voting.tickets import FACTS

CODES = "codes.parquet"


def run(work: Workspace) -> Facts:
    build = evaluation_cohort.build if work.params["mode"] == "Evaluate" else screening_cohort.build
    facts = build(work) | {"testNames": _test_names(work)}
    work.output(FACTS).write_text(json.dumps(facts))
    return facts


def _test_names(work: Workspace) -> list[str]:
    """Each test as a clinician would know it, where the snapshot describes its codes."""
    codes = pq.read_table(work.fetch("snapshot", CODES) / CODES, columns=["code", "description"]).to_pydict()
    described = {code: f"{text} ({code})" for code, text in zip(*codes.values(), strict=True) if text}
    tests = work.params["definition"]["test"]
    return [" with ".join(described.get(code, code) for code in parts(test)) for test in tests]
