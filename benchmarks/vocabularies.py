"""Cell and subword vocabularies on a pretrained base, after as many tokens of training each."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import torch
from transformers import AutoModelForCausalLM

from benchmarks.models.bodies import SMOL
from benchmarks.models.pool import Histories, Pool, Recipe
from benchmarks.runs import Figures, prism
from prism_core.planner import TRAIN
from prism_jobs.claims.database import connect
from prism_jobs.claims.intake import read_claims
from prism_jobs.claims.table import codes_of
from prism_jobs.claims.timelines import assign_pools, read_timelines, select_timelines
from prism_jobs.model.encoding import Encoder

TRAINED_TOKENS, CONTEXT = 30_000, 1024
ROWS, HISTORIES = 8, 24


def vocabularies(folder: Path) -> Figures:
    """Nats for a row's last four cells. The other invented condition has codes that the pool never saw."""
    pool = Pool(folder, Recipe({"base": SMOL}, 300, {"batchTokens": 512, "learningRate": 1e-3}, {}))
    step = pool.reach("primary")
    own = [rows for _, rows in read_timelines(pool.path(step.reads["rows"]) / TRAIN)]
    known = {code for rows in own for row in rows for code in codes_of(row.event)}
    prism("synth", "--out", folder / "other", "--world", "tsd", "--patients", 1500, "--seed", 111)
    with connect(folder) as db:
        read_claims(db, str(folder / "other"), folder)
        assign_pools(db, 1, 0)
        endings = (rows[-ROWS:] for _, rows in select_timelines(db, "true"))
        shown = [rows for rows in endings if not all(known.issuperset(codes_of(row.event)) for row in rows)][:HISTORIES]
    figures: Figures = {}
    for vocabulary, tokens_a_row in (("cell", 8), ("subword", 80)):
        epochs = TRAINED_TOKENS / tokens_a_row / sum(map(len, own))
        trained = pool.run(pool.primary_on(step, own, {"epochs": epochs}, vocabulary=vocabulary, contextTokens=CONTEXT))
        scored = list(_scored(pool.path(trained), shown, known))
        figures[vocabulary] = {"tokens": round(trained.facts["tokens"] * epochs), "seconds": trained.seconds}
        for group in ("seen", "new", "newAgain"):
            nats = [each for name, each in scored if name == group]
            figures[vocabulary][group] = {"rows": len(nats), "nats": round(fmean(nats), 1)}
    return figures


def _scored(primary: Path, histories: Histories, known: set[str]) -> Iterator[tuple[str, float]]:
    """A row is `newAgain` if its new codes are all in the rows before it, where a model could read them."""
    model, encoder = AutoModelForCausalLM.from_pretrained(primary, dtype=torch.bfloat16), Encoder.load(primary)
    for rows in histories:
        tokens = torch.tensor(encoder.header + encoder.rows(rows))
        with torch.inference_mode():
            logits = model(tokens[None, :-1]).logits[0].float()
        nats = torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="none")
        end, read = len(encoder.header) - 1, set[str]()
        for row in rows:
            end += len(encoder.row(row))
            new = set(codes_of(row.event)) - known
            group = "seen" if not new else "newAgain" if new <= read else "new"
            yield group, float(nats[end - len(encoder.event(row.event)) : end].sum())
            read |= new
