"""The baseline step: each voting pool's counting models, fitted on its training patients, score the run's prompts."""

from collections import defaultdict
from itertools import islice

import numpy as np

from prism_core.planner import TRAIN
from prism_core.resources.condition import Definition
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.admission import listed_for
from prism_jobs.claims.drug_classes import other_classes
from prism_jobs.claims.partition import pooled_snapshot, slice_of
from prism_jobs.evidence.counting import SCORED_AT_ONCE, Baseline, fit, score, training_set
from prism_jobs.examples.marking import Marker
from prism_jobs.voting.tickets import RESERVE, SCORES, STEERED, read_prompts


def run(work: Workspace) -> Facts:
    voters, fitted = work.params["voters"], defaultdict[str, list[Baseline]](list)
    with pooled_snapshot(work.fetch("snapshot"), work.params, work.scratch, listed_for(work)) as db:
        marker = Marker(Definition.model_validate(work.params["definition"]), other_classes(db))
        for done, pool in enumerate(voters, 1):
            for method, baseline in fit(*training_set(slice_of(db, pool, TRAIN), marker)).items():
                fitted[method].append(baseline)
            work.progress(done / (len(voters) + 1))
    baselines = [baseline for own in fitted.values() for baseline in own]
    prompts, tickets, scores = read_prompts(work.fetch("prompts"), STEERED, RESERVE), list[int](), []
    while chunk := dict(islice(prompts, SCORED_AT_ONCE)):
        tickets += chunk
        scores.append(score(baselines, list(chunk.values())))
    by_method = dict(zip(fitted, np.hsplit(np.concatenate(scores), len(fitted)), strict=True))
    np.savez(work.output(SCORES), allow_pickle=False, tickets=np.array(tickets), **by_method)
    return {"asked": len(tickets)}
