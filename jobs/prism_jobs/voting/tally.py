"""The tally step: fires become counts, and counts become results. Only it can tell whose a ticket is."""

import json

from prism_core.workspace import Facts, Workspace
from prism_jobs.report.page import write_report
from prism_jobs.voting import evaluation_results, screening_results
from prism_jobs.voting.ballots import open_ballots
from prism_jobs.voting.tickets import FACTS

BULKY = ("grid", "models", "bars", "subgroups", "errorCorrelation")


def run(work: Workspace) -> Facts:
    params, cohort = work.params, work.fetch("cohort")
    voters = [model["pool"] for model in params["models"] if model["passed"]]
    results = {
        "pools": len(params["models"]),
        **{name: params[name] for name in ("run", "mode", "condition", "test", "minAgreement", "partition")},
        "missingPools": [model["pool"] for model in params["models"] if not model["passed"]],
        **json.loads((cohort / FACTS).read_text()),
    }
    write = evaluation_results.write if params["mode"] == "Evaluate" else screening_results.write
    with open_ballots(work, cohort, "fires", voters) as db:
        results |= write(work, db, voters, results)
    write_report(work.output("report.html"), results, params)
    return {name: value for name, value in results.items() if name not in BULKY}
