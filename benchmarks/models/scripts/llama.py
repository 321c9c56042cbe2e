"""llama.cpp at its cheapest: in this process, with no text, and many sequences in each batch."""

from pathlib import Path
from typing import Any

from benchmarks.models.timing import Case, Timed, Tokens, answer, timed
from prism_jobs.forecast.gguf_file import write_gguf
from prism_jobs.forecast.llama import LlamaCpp

SLOTS = 64


def measure(model: str, cases: dict[str, Any], longest: int, precision: str) -> dict[str, Timed]:
    write_gguf(Path(model), target := Path(model, "model.gguf"), precision)
    llama = LlamaCpp(target, longest, SLOTS)

    def write_some(prompts: Tokens, counts: list[int]) -> Tokens:
        llama.start(prompts, counts[0])
        texts = [list(prompt) for prompt in prompts]
        for step in range(counts[0]):
            going = [text for text, count in zip(texts, counts, strict=True) if step < count]
            llama.keep(range(len(going)))
            logits = llama.step([text[-1] for text in going], [len(text) - 1 for text in going])
            for text, token in zip(going, logits.argmax(1).tolist(), strict=True):
                text.append(token)
        return [text[len(prompt) :] for text, prompt in zip(texts, prompts, strict=True)]

    def write(case: Case) -> Tokens:
        # Most tokens first, so that the slots in use stay consecutive. Only those are computed together.
        order, written = sorted(range(len(case.counts)), key=lambda at: -case.counts[at]), dict[int, list[int]]()
        for start in range(0, len(order), SLOTS):
            some = order[start : start + SLOTS]
            texts = write_some([case.prompts[at] for at in some], [case.counts[at] for at in some])
            written.update(zip(some, texts, strict=True))
        return [written[at] for at in sorted(written)]

    return {name: timed(write, Case(*case)) for name, case in cases.items()}


if __name__ == "__main__":
    answer(measure)
