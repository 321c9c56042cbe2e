"""The primary step: every parameter, on one pool's whole histories. It knows of no Condition."""

import math
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast, set_seed

from prism_core.errors import InputError
from prism_core.planner import TRAIN
from prism_core.resources.ensemble import PrimaryRecipe
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.table import moved
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.examples.drawing import HORIZON
from prism_jobs.model.encoding import Encoder
from prism_jobs.model.vocabulary import build_tokenizer
from prism_jobs.training import tiny
from prism_jobs.training.batches import epoch_of, whole_histories, window_of
from prism_jobs.training.checkpoints import updates_in
from prism_jobs.training.loop import seed_of, train
from prism_jobs.training.sharded import process_count, train_sharded
from prism_jobs.training.update import PRETRAINED_RATE

CONTEXT_TOKENS = {"cell": 2048, "subword": 8192}
MIN_UPDATES, MAX_EPOCHS = 500, 4
BATCH_TOKENS = (1024, 4096)  # a larger pool takes larger batches, which cost less a token


def run(work: Workspace) -> Facts:
    processes = process_count()
    recipe, vocabulary = PrimaryRecipe.model_validate(work.params["training"]), work.params["vocabulary"]
    histories = [rows for _, rows in read_timelines(work.fetch("rows") / TRAIN)]
    if not histories:
        raise InputError(f"pool {work.step.pool} has no patients to train on; use fewer pools")
    base = work.fetch("base") if "base" in work.step.reads else None
    seed = seed_of(recipe.seed, work.step.pool)
    set_seed(seed)

    tokenizer = build_tokenizer(histories, vocabulary, base)
    encoder = Encoder(tokenizer, _context(work.params["contextTokens"], vocabulary, base))
    encoder.fit_to(histories)
    if checkpoint := work.restore_checkpoint():
        model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32, attn_implementation="sdpa")
    else:
        model = _pretrained(base, tokenizer) if base else tiny.untrained(tokenizer, encoder.context)
    if not base:
        tiny.fix_calendar(model, tokenizer)

    # Whole years keep the seasons, and give the years after the data a trained token.
    rng, years = random.Random(seed), HORIZON.days // 365
    shifted = (moved(rows, round(365.25 * rng.randint(-years, years)), rows[-1]) for rows in histories)
    windows = [window_of(window, encoder, rng) for rows in shifted for window in encoder.windows(rows)]
    tokens = sum(map(len, windows))
    batch_tokens = recipe.batch_tokens or int(np.clip(tokens / MIN_UPDATES, *BATCH_TOKENS))
    batches = epoch_of(windows, batch_tokens, rng)
    epochs = recipe.epochs or min(max(MIN_UPDATES / len(batches), 1), MAX_EPOCHS)
    updates = math.ceil(len(batches) * epochs)
    while len(batches) < updates:
        batches += epoch_of(windows, batch_tokens, rng)

    [eos, *_] = np.atleast_1d(model.config.eos_token_id)
    served = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=tokenizer.id_to_token(eos))
    parameters = model.num_parameters()
    rate = recipe.learning_rate or (PRETRAINED_RATE if base else tiny.PRIMARY_RATE)
    resumed = updates_in(checkpoint)
    if base and processes > 1:
        train_sharded(work, model, checkpoint, batches[:updates], processes, learning_rate=rate, seed=seed)
    else:
        settings: dict[str, Any] = {"pretrained": bool(base), "updates": updates, "learning_rate": rate, "seed": seed}
        train(work, model, checkpoint, lambda done: [whole_histories(batches[done])], **settings)
        model.save_pretrained(work.output())
    served.save_pretrained(work.output())
    encoder.save(work.output())
    return {
        "pretrained": base is not None,
        "patients": len(histories),
        "rows": sum(map(len, histories)),
        "tokens": tokens,
        "vocabulary": tokenizer.get_vocab_size(),
        "parameters": parameters,
        "updates": updates,
        "resumedAt": resumed,
    }


def _context(asked: int | None, vocabulary: str, base: Path | None) -> int:
    most = math.inf
    if base:
        config = AutoConfig.from_pretrained(base)
        most = min(getattr(config, name, None) or most for name in ("max_position_embeddings", "sliding_window"))
    if asked and asked > most:
        raise InputError(f"spec.model.contextTokens: this base attends to at most {most} tokens; lower it")
    return asked or int(min(CONTEXT_TOKENS[vocabulary], most))


def _pretrained(base: Path, tokenizer: Tokenizer) -> Any:
    """A new token starts as the mean of the subwords that it stands for."""
    model: Any = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32, attn_implementation="sdpa")
    subwords = Tokenizer.from_file(str(base / "tokenizer.json"))
    if tokenizer.get_vocab_size() > model.config.vocab_size:
        model.resize_token_embeddings(tokenizer.get_vocab_size(), mean_resizing=False)
    tables = {model.get_input_embeddings().weight, model.get_output_embeddings().weight}
    with torch.no_grad():
        for token, added in tokenizer.get_added_tokens_decoder().items():
            if subwords.id_to_token(token) is None:
                spelled = subwords.encode(added.content, add_special_tokens=False).ids
                for table in tables:
                    table[token] = table[spelled].mean(0)
    return model
