"""The primary step: every parameter, on one pool's whole histories. It knows of no Condition."""

import json
import math
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast, set_seed

from prism_core.errors import InputError
from prism_core.planner import PUBLIC_CODES, TRAIN
from prism_core.resources.ensemble import PrimaryRecipe
from prism_core.resources.privacy import Differential, Privacy
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.table import moved
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.examples.drawing import HORIZON
from prism_jobs.model.fitting import fitted_encoder, public_encoder
from prism_jobs.training import tiny
from prism_jobs.training.batches import Batch, Window, epoch_of, whole_histories, window_of
from prism_jobs.training.checkpoints import updates_in
from prism_jobs.training.loop import seed_of, train
from prism_jobs.training.sharded import process_count, train_sharded
from prism_jobs.training.update import PRETRAINED_RATE

CONTEXT_TOKENS = {"cell": 4096, "subword": 8192}
MIN_UPDATES, MAX_EPOCHS = 500, 4
PRIVATE_EPOCHS, PRIVATE_WINDOWS = 3, 4  # all that a patient gives goes through one pass
BATCH_TOKENS = (1024, 4096)  # a larger pool takes larger batches, which cost less a token


def run(work: Workspace) -> Facts:
    processes = process_count()
    recipe, vocabulary = PrimaryRecipe.model_validate(work.params["training"]), work.params["vocabulary"]
    rows = work.fetch("rows")
    histories = [timeline.rows for timeline in read_timelines(rows / TRAIN)]
    if not histories:
        raise InputError(f"pool {work.step.pool} has no patients to train on; use fewer pools")
    base = work.fetch("base") if "base" in work.step.reads else None
    seed = seed_of(recipe.seed, work.step.pool)
    set_seed(seed)

    privacy = Privacy(**work.params.get("privacy", {}))
    context = _context(work.params["contextTokens"], vocabulary, base)
    if privacy.differential:
        public = json.loads((rows / PUBLIC_CODES).read_text())
        encoder = public_encoder(public, vocabulary, base, context, privacy)
    else:
        encoder = fitted_encoder(histories, vocabulary, base, context, privacy)
    tokenizer = encoder.tokenizer
    if checkpoint := work.restore_checkpoint():
        model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32, attn_implementation="sdpa")
    else:
        model = _pretrained(base, tokenizer) if base else tiny.untrained(tokenizer, encoder.context)
    if not base:
        tiny.fix_calendar(model, tokenizer)

    # Whole years keep the seasons, and give the years after the data a trained token.
    # From a known seed, one patient more or less would change what is drawn for all who come after.
    rng, years = random.SystemRandom() if privacy.differential else random.Random(seed), HORIZON.days // 365
    shifted = (moved(rows, round(365.25 * rng.randint(-years, years)), rows[-1]) for rows in histories)
    patients = [[window_of(window, encoder, rng) for window in encoder.windows(rows)] for rows in shifted]

    [eos, *_] = np.atleast_1d(model.config.eos_token_id)
    served = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=tokenizer.id_to_token(eos))
    parameters, resumed = model.num_parameters(), updates_in(checkpoint)
    rate = recipe.learning_rate or (PRETRAINED_RATE if base else tiny.PRIMARY_RATE)
    settings: dict[str, Any] = {"learning_rate": rate, "seed": seed}
    if privacy.differential:
        facts = _train_privately(work, model, checkpoint, patients, recipe, privacy.differential, settings)
    else:
        batches = _batches([window for windows in patients for window in windows], recipe, rng)
        facts = {"updates": len(batches)}
        if base and processes > 1:
            train_sharded(work, model, checkpoint, batches, processes, **settings)
        else:
            settings |= {"pretrained": bool(base), "updates": len(batches)}
            train(work, model, checkpoint, lambda done: [whole_histories(batches[done])], **settings)
            model.save_pretrained(work.output())
    served.save_pretrained(work.output())
    encoder.save(work.output())
    return {
        "pretrained": base is not None,
        "patients": len(histories),
        "rows": sum(map(len, histories)),
        "tokens": sum(len(window) for windows in patients for window in windows),
        "vocabulary": tokenizer.get_vocab_size(),
        "parameters": parameters,
        "resumedAt": resumed,
    } | facts


def _batches(windows: list[Window], recipe: PrimaryRecipe, rng: random.Random) -> list[list[Window]]:
    batch_tokens = recipe.batch_tokens or int(np.clip(sum(map(len, windows)) / MIN_UPDATES, *BATCH_TOKENS))
    batches = epoch_of(windows, batch_tokens, rng)
    epochs = recipe.epochs or min(max(MIN_UPDATES / len(batches), 1), MAX_EPOCHS)
    updates = math.ceil(len(batches) * epochs)
    while len(batches) < updates:
        batches += epoch_of(windows, batch_tokens, rng)
    return batches[:updates]


def _train_privately(
    work: Workspace,
    model: Any,
    checkpoint: Path | None,
    patients: list[list[Window]],
    recipe: PrimaryRecipe,
    budget: Differential,
    settings: dict[str, Any],
) -> Facts:
    """Not even the number of updates depends on the pool."""
    from prism_jobs.training.private import Account

    updates, rng = math.ceil((recipe.epochs or PRIVATE_EPOCHS) / budget.sample_rate), random.SystemRandom()
    account = Account(budget).spend(updates)

    def drawn(done: int) -> list[Batch]:
        return [whole_histories(own[-PRIVATE_WINDOWS:]) for own in patients if rng.random() < budget.sample_rate]

    pretrained = "base" in work.step.reads
    train(work, model, checkpoint, drawn, pretrained=pretrained, updates=updates, noise=account.noise, **settings)
    model.save_pretrained(work.output())
    return {"updates": updates} | account.facts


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
