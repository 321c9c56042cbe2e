"""vLLM at its cheapest: in this process, with no HTTP, no text and every request queued at once."""

from typing import Any

from vllm import LLM, SamplingParams  # type: ignore[import-not-found]

from benchmarks.models.timing import Case, Timed, Tokens, answer, timed


def measure(cases: dict[str, Any], options: dict[str, Any]) -> dict[str, Timed]:
    # A repeated pass must not find its prompts cached. Different patients share only the header.
    engine = LLM(**options, skip_tokenizer_init=True, generation_config="vllm", enable_prefix_caching=False)

    def write(case: Case) -> Tokens:
        outputs = engine.generate(
            [{"prompt_token_ids": prompt} for prompt in case.prompts],
            [SamplingParams(temperature=0, max_tokens=n, ignore_eos=True, detokenize=False) for n in case.counts],
            use_tqdm=False,
        )
        return [list(output.outputs[0].token_ids) for output in outputs]

    return {name: timed(write, Case(*case)) for name, case in cases.items()}


if __name__ == "__main__":
    answer(measure)
