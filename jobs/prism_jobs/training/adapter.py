"""The adapter step: one try of a LoRA adapter."""

import json
import random
import shutil
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, set_seed

from prism_core.planner import TRAIN
from prism_core.resources.condition import AdapterRecipe, Definition
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.drug_classes import read_classes
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.examples.drawing import Drawer
from prism_jobs.examples.extraction import CASES, Example
from prism_jobs.examples.marking import Marker
from prism_jobs.examples.pairs import pairs_of
from prism_jobs.examples.private_drawing import private_samples, public_test
from prism_jobs.examples.step import read_examples
from prism_jobs.model.encoding import Encoder
from prism_jobs.training import tiny
from prism_jobs.training.batches import Batch, steering_batches
from prism_jobs.training.checkpoints import updates_in
from prism_jobs.training.loop import save, seed_of, train
from prism_jobs.training.update import PRETRAINED_RATE

STEPS, MOST_FOR_FEW_CASES, ENOUGH_CASES = 300, 1200, 100


def run(work: Workspace) -> Facts:
    params, primary, rows = work.params, work.fetch("primary"), work.fetch("rows")
    recipe = AdapterRecipe.model_validate(params["training"])
    seed = seed_of(work.step.reads["primary"].digest, params["try"])
    histories, examples = dict(read_timelines(rows / TRAIN)), read_examples(work.fetch("examples") / TRAIN)
    marker = Marker(Definition.model_validate(params["definition"]), read_classes(rows))

    set_seed(seed)
    frozen = AutoModelForCausalLM.from_pretrained(primary, dtype=torch.float32, attn_implementation="sdpa")
    checkpoint = work.restore_checkpoint()
    if checkpoint or "adapter" in work.step.reads:
        model = PeftModel.from_pretrained(frozen, checkpoint or work.fetch("adapter"), is_trainable=True)
    else:
        lora = LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear", task_type="CAUSAL_LM")
        model = get_peft_model(frozen, lora)

    pretrained, updates, facts = params["pretrained"], _updates(recipe, params, examples), {}
    own_rate = tiny.PRIVATE_ADAPTER_RATE if "spent" in params else tiny.ADAPTER_RATE
    rate = recipe.learning_rate or (PRETRAINED_RATE if pretrained else own_rate)
    settings: dict[str, Any] = {"updates": updates, "learning_rate": rate, "seed": seed}
    if "spent" in params:
        from prism_jobs.training.private import Account

        account, encoder, rng = Account.of(params["spent"]).spend(updates), Encoder.load(primary), random.SystemRandom()
        test = public_test(marker.definition, encoder.listed or {})

        def patients(done: int) -> list[Batch]:
            samples = private_samples(histories, examples, test, account.budget.sample_rate, recipe.cuts, rng)
            each = (own for sample in samples for own in steering_batches([sample], encoder, params["budgetRows"]))
            return [batch._replace(hints=None) for batch in each]

        train(work, model, checkpoint, patients, pretrained=pretrained, noise=account.noise, **settings)
        facts = account.facts
    elif recipe.objective == "sft":
        drawer, encoder = Drawer(histories, examples, marker, str(seed)), Encoder.load(primary)

        def batches(done: int) -> list[Batch]:
            return steering_batches(drawer.batch(done, recipe.batch_size, recipe.cuts), encoder, params["budgetRows"])

        train(work, model, checkpoint, batches, pretrained=pretrained, **settings)
        facts = {"clues": len(drawer.clues or ())}
    else:
        from prism_jobs.training.preference import prefer  # trl takes seconds to import

        pairs = list(pairs_of(examples, histories, marker))
        facts = prefer(work, model, checkpoint, primary, pairs, recipe, **settings)

    save(model, saved := work.scratch / "adapter")
    shutil.move(saved / "adapter_model.safetensors", work.output("adapter_model.safetensors"))
    # peft writes a scratch path and an unordered set, which would give equal adapters different digests.
    config = json.loads((saved / "adapter_config.json").read_text())
    config |= {"base_model_name_or_path": None, "target_modules": sorted(config["target_modules"])}
    work.output("adapter_config.json").write_text(json.dumps(config, indent=1, sort_keys=True))
    return {"updates": updates, "resumedAt": updates_in(checkpoint)} | facts


def _updates(recipe: AdapterRecipe, params: dict[str, Any], examples: list[Example]) -> int:
    """Few cases mean a small gate slice, which a half-trained adapter would pass by luck."""
    updates: int = (recipe.steps or STEPS) * params["try"]
    if recipe.steps or "spent" in params:  # a private count must not show in the number of updates
        return updates
    cases = len({example.patient for example in examples if example.kind in CASES})
    return max(updates, min(STEPS * ENOUGH_CASES // cases, MOST_FOR_FEW_CASES))
