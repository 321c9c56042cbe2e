"""`tiny` trains through a forward pass of its own, which must be Llama's."""

import random

import pytest
import torch
from peft import LoraConfig, get_peft_model

from prism_jobs.examples.drawing import Branch, Sample
from prism_jobs.model.encoding import Encoder
from prism_jobs.model.vocabulary import build_tokenizer
from prism_jobs.training import batches, hints, tiny, update
from prism_jobs.training.muon import MOMENTUM, Muon
from support import history

HISTORIES = [history(*(f"CPT-{100 + n % 7}" for n in range(turn, 50 - 15 * turn))) for turn in range(3)]
ENCODER = Encoder(build_tokenizer(HISTORIES, "cell", None), 2048, 16)
SAMPLES = [Sample(rows, [Branch(cut, rows[:2]) for cut in (7, len(rows))], control=False) for rows in HISTORIES]


def whole():
    return batches.whole_histories([batches.window_of(rows, ENCODER, random.Random(0)) for rows in HISTORIES])


def steering(samples=SAMPLES):
    [batch] = batches.steering_batches(samples, ENCODER, 10)
    return batch


def model_with(adapter):
    torch.manual_seed(0)
    model = tiny.untrained(ENCODER.tokenizer, 2048)
    for weights in model.parameters():
        if weights.ndim == 1:
            torch.nn.init.uniform_(weights, 0.5, 1.5)
    lora = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", init_lora_weights=False)
    return get_peft_model(model, lora) if adapter else model


def loss_and_gradient(loss_of, model, batch, bfloat16=False):
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        loss = loss_of(model, batch._replace(hints=None))
    return loss.item(), torch.cat([part.flatten() for part in torch.autograd.grad(loss, update.trained_weights(model))])


@pytest.mark.parametrize(("bfloat16", "error"), [(False, 1e-4), (True, 0.05)])
@pytest.mark.parametrize("adapter", [False, True])
def test_loss_and_gradients_are_those_of_the_stock_model(adapter, bfloat16, error):
    model, batch = model_with(adapter), steering() if adapter else whole()
    expected, stock = loss_and_gradient(update.loss_of, model, batch)
    loss, gradient = loss_and_gradient(tiny.loss_of, model, batch, bfloat16)
    assert loss == pytest.approx(expected, rel=error / 10)
    assert (gradient - stock).norm() < error * stock.norm()


def test_a_history_too_long_to_share_trains_on_its_last_cut_without_a_mask(monkeypatch):
    model, [sample, *_] = model_with(adapter=True), SAMPLES
    shared = steering([sample._replace(branches=sample.branches[-1:])])
    monkeypatch.setattr(batches, "MAX_SHARED_TOKENS", 100)
    alone = steering([sample])
    assert alone.visible is None
    assert tiny.loss_of(model, alone).item() == pytest.approx(
        tiny.loss_of(model, shared._replace(hints=None)).item(), rel=1e-5
    )


def test_a_date_hints_at_the_days_since_the_row_before_and_a_code_at_whether_it_is_new():
    batch = whole()
    gaps, new, _ = batch.hints[0].T
    dated = gaps >= 0
    assert gaps[dated].tolist() == [10] * (len(HISTORIES[0]) - 1)
    assert new[new >= 0].tolist() == [1] * 7 + [0] * (len(HISTORIES[0]) - 7)
    assert ENCODER.decode(batch.tokens[0][dated][:2].tolist()) == "01-1101-21"


def test_muon_moves_matrices_as_torchs_does():
    torch.manual_seed(0)
    ours = [torch.zeros(shape, requires_grad=True) for shape in ((8, 32), (32, 8), (16, 16))]
    theirs = [matrix.detach().clone().requires_grad_() for matrix in ours]
    stock = torch.optim.Muon(theirs, 0.1, weight_decay=0, momentum=MOMENTUM, adjust_lr_fn="match_rms_adamw")
    optimizers = Muon(ours, 0.1), stock
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < 0.05 * other.norm()


def test_clues_hint_at_their_count_tempo_and_variety(monkeypatch):
    asked = []
    monkeypatch.setattr(hints, "_shown", lambda states, values, *_: asked.append(values[values >= 0].tolist()) or 0)
    rows = history("CPT-100", "CPT-101", "CPT-102", "CPT-100", "CPT-103")
    sample = Sample(rows, [Branch(cut, rows[:1]) for cut in (2, 5)], False, frozenset({"CPT-100", "CPT-102"}))
    tiny.loss_of(model_with(adapter=True), steering([sample]))
    *_, flags, count, tempo, kinds = asked
    assert (flags, count, tempo) == ([1, 0, 1, 1, 0], [1, 1, 2, 3, 3], [20, 10])
    assert kinds == [1] * (len(kinds) // 2) + [2] * (len(kinds) // 2)
