"""The gate step: generate on patients that nothing was trained on, and count the fires."""

from prism_core.planner import GATE
from prism_core.resources.condition import Definition
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.table import moved
from prism_jobs.claims.timelines import last_day_of, read_timelines
from prism_jobs.examples.extraction import CASES, ROWS_BEFORE_TEST, cut_near
from prism_jobs.examples.step import read_examples
from prism_jobs.voting.builtin import BuiltinEngine
from prism_jobs.voting.canaries import pick_canaries

MAX_PROMPTS = 2000  # of cases, and of controls


def run(work: Workspace) -> Facts:
    definition = Definition.model_validate(work.params["definition"])
    engine = BuiltinEngine(work.fetch("primary"), work.fetch("adapter"), definition.test, work.params["budgetRows"])
    histories = dict(read_timelines(work.fetch("rows") / GATE))
    last_day = last_day_of(histories.values())
    cases, controls = list[list[int]](), list[list[int]]()
    for example in read_examples(work.fetch("examples") / GATE):
        rows, prompts, cuts = histories[example.patient], cases, {example.cut}
        if example.kind == "NOPE":  # at every distance that a case is cut at
            prompts, cuts = (
                controls,
                {cut_near(rows, example.pivot - away) for away in ROWS_BEFORE_TEST.values()},
            )
        elif example.kind not in CASES:
            continue
        for cut in sorted(cuts):
            if cut >= definition.min_history_rows and len(prompts) < MAX_PROMPTS:
                newest = rows[cut - 1]
                prompts.append(engine.prompt(moved(rows[:cut], (last_day - newest.day).days, newest)))

    fired = engine.fires(cases + controls, progress=work.progress)
    on_cases, on_controls = fired[: len(cases)], fired[len(cases) :]
    loud = [prompt for prompt, fire in zip(cases, on_cases, strict=True) if fire]
    quiet = [prompt for prompt, fire in zip(controls, on_controls, strict=True) if not fire]
    pick_canaries(engine, loud, quiet, work.output())
    return {
        "cases": {"fired": sum(on_cases), "asked": len(cases)},
        "controls": {"fired": sum(on_controls), "asked": len(controls)},
    }
