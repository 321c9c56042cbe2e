"""MEDS-EIC-AR's own tokens, model and sampler. A fixed count of tokens costs the same whatever the weights."""

from functools import partial
from typing import Any

import torch
from MEDS_EIC_AR.model import Model  # type: ignore[import-not-found]
from meds_torchdata import MEDSPytorchDataset, MEDSTorchDataConfig  # type: ignore[import-not-found]

from benchmarks.models.timing import Case, Tokens, answer, timed

CONTEXT, BATCH = 2048, 128


def measure(cohort: str, body: dict[str, int], precisions: list[str], cases: dict[str, Any]) -> dict[str, Any]:
    """A case maps each subject to the rows that are to be written, as a share of the rows of its history."""
    config = MEDSTorchDataConfig(
        cohort, CONTEXT, seq_sampling_strategy="to_end", padding_side="left", static_inclusion_mode="omit"
    )
    dataset = MEDSPytorchDataset(config, "train")
    whole = dataset.collate([dataset[0]])
    # Without the token that ends a timeline.
    tokens = {
        str(who): dataset.collate([dataset[at]]).code[0, :-1].tolist() for at, (who, _) in enumerate(dataset.index)
    }
    shape = body | {"vocab_size": config.vocab_size, "max_position_embeddings": CONTEXT}
    models = [Model(shape | {"eos_token_id": int(whole.code[0, -1])}, precision).eval() for precision in precisions]

    def write(model: Any, case: Case) -> Tokens:
        order, written = sorted(zip(case.prompts, case.counts, strict=True), key=lambda pair: len(pair[0])), []
        for start in range(0, len(order), BATCH):
            prompts, counts = zip(*order[start : start + BATCH], strict=True)
            code = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), True, padding_side="left")
            count = round(sum(counts) / len(counts))
            with torch.inference_mode():
                batch = type(whole)(
                    code=code,
                    numeric_value=code.float(),
                    numeric_value_mask=code < 0,
                    time_delta_days=code.float(),
                )
                written += model.generate(batch, max_new_tokens=count, min_new_tokens=count).tolist()
        return written

    results = {}
    for name, shares in cases.items():
        case = Case([tokens[who] for who in shares], [round(len(tokens[who]) * share) for who, share in shares.items()])
        results[name] = case, min((timed(partial(write, model), case) for model in models), key=lambda run: run.seconds)
    return results


if __name__ == "__main__":
    answer(measure)
