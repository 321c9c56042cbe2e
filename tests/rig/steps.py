"""Stand-ins for the steps' work. They go through the real Workspace, so they need a step's real rights."""

import json
from collections import Counter

from prism_core.steps import digest_of
from prism_jobs.voting.tickets import FIRES, RESERVE, STEERED, UNSTEERED, read_prompts

PASS = {"cases": {"fired": 19, "asked": 20}, "controls": {"fired": 0, "asked": 50}}
FAIL = {"cases": {"fired": 9, "asked": 20}, "controls": {"fired": 2, "asked": 50}}
SLICES = ("train.parquet", "gate.parquet")
FILES = {
    "base": ("config.json", "model.safetensors"),
    "claims": ("events.parquet", "codes.parquet"),
    "examples": SLICES,
    "primary": ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "table.json"),
    "adapter": ("adapter_config.json", "adapter_model.safetensors"),
    "gate": ("canaries.json",),
    "baseline": ("scores.npz",),
    "search": ("removals.json",),
}
FACTS = {
    "claims": {"patients": 900, "rows": 9000, "lastDate": "2026-12-31"},
    "census": {"refusal": None, "shortfall": None},
    "primary": {"pretrained": False, "patients": 300},
    "gate": PASS,
    "shortlist": {"searchers": []},
    "redact": {"prompts": 3},
}
EXPLAINING = {"searchers": [1]}
"""For a shortlist. Without it the rounds that explain are skipped, as when nobody is suggested."""


def content(step, *more):
    return digest_of([step.id, more])


def vote_on_odd_histories(work):
    """For real prompts, and a real tally."""
    prompts = dict(read_prompts(work.fetch("prompts"), STEERED, RESERVE, UNSTEERED))
    fired = [ticket for ticket, rows in prompts.items() if len(rows) % 2]
    work.output(FIRES).write_text(json.dumps({"asked": len(prompts), "fired": fired}))
    return {}


def pretend(work):
    step = work.step
    inputs = {role: work.fetch(role) for role in step.reads}
    if step.kind in ("primary", "adapter"):
        work.restore_checkpoint()
    for name in FILES.get(step.kind, ()):
        work.output(name).write_text(content(step, name))
    if step.kind == "partition":
        for pool in step.exports:
            for name in SLICES:
                work.output(name, export=pool).write_text(content(step, pool, name))
    elif step.kind == "cohort":
        for pool in range(step.params["pools"]):
            work.output(f"steered/{pool}.parquet", export="prompts").write_text(f"member of {pool}")
            work.output(f"tickets/steered-{pool}.parquet").write_text(str(pool))
    elif step.kind == "shortlist":
        for pool in step.params["voters"]:
            work.output(f"{pool}.json", export="wanted").write_text(content(step, pool))
    elif step.kind == "redact":
        work.output("removed.json").write_text(content(step))
        for name in step.reads["prompts"].files:
            work.output(name, export="prompts").write_text(content(step, name))
    elif step.kind in ("vote", "recount"):
        seen = [path.read_text() for path in sorted(inputs["prompts"].rglob("*.parquet"))]
        work.output("fires.json").write_text(json.dumps(seen))
    elif step.kind == "tally":
        ballots = [json.loads((inputs[role] / "fires.json").read_text()) for role in inputs if role.startswith("fires")]
        votes = sorted(Counter(member for ballot in ballots for member in ballot).items())
        earlier = sum(1 for _ in work.consult())
        work.output("suggestions.csv").write_text("".join(f"{member},{count}\n" for member, count in votes))
        return {"suggested": len(votes), "earlierLists": earlier}
    return dict(FACTS.get(step.kind, {}))
