import random
from datetime import date

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from prism_core.errors import Fault
from prism_jobs.claims.table import HEADER, Row, render
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.examples.drawing import Branch, Sample
from prism_jobs.model.encoding import Encoder
from prism_jobs.model.vocabulary import EOS, build_tokenizer
from prism_jobs.training.batches import epoch_of, steering_batches, whole_histories, window_of
from prism_jobs.training.targets import IGNORED
from support import history

HISTORIES = [history(*(f"CPT-{100 + n % 7}: Some service" for n in range(turn, 200))) for turn in range(3)]


def encoder_of(vocabulary="cell", context=4096):
    encoder = Encoder(build_tokenizer(HISTORIES, vocabulary, None), context)
    encoder.fit_to(HISTORIES)
    return encoder


ENCODERS = {vocabulary: encoder_of(vocabulary) for vocabulary in ("cell", "subword")}
cells = st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=20) | st.sampled_from([EOS, "CPT-100", ""])
rows = st.builds(Row, st.integers(0, 125), st.sampled_from(["female", "male", ""]), st.dates(), st.tuples(*[cells] * 4))


@pytest.mark.parametrize("vocabulary", ENCODERS)
@given(st.lists(rows, max_size=4))
def test_any_table_decodes_byte_for_byte_and_never_holds_the_end_token(vocabulary, table):
    encoder = ENCODERS[vocabulary]
    tokens = encoder.header + encoder.rows(table)
    assert encoder.decode(tokens) == render(table)
    assert encoder.tokenizer.token_to_id(EOS) not in tokens


def test_a_cell_of_one_patient_does_not_become_a_token():
    tokenizer = build_tokenizer([*HISTORIES, history("CPT-999: Rare", "CPT-999: Rare")], "cell", None)
    assert tokenizer.token_to_id("CPT-100: Some service | ") is not None
    assert tokenizer.token_to_id("CPT-999: Rare | ") is None


def test_a_later_year_costs_no_more_tokens():
    now, later = history("CPT-100: Some service"), history("CPT-100: Some service", start=date(2030, 2, 3), age=104)
    assert len(ENCODERS["cell"].rows(later)) == len(ENCODERS["cell"].rows(now)) == 7


def test_the_saved_tokenizer_is_an_ordinary_one_that_agrees_with_the_encoder(trained):
    folder = trained.file(0, "primary", "")
    encoder, stock = Encoder.load(folder), AutoTokenizer.from_pretrained(folder)
    everyone = [rows for _, rows in read_timelines(next(trained.out.glob("pools/main/p3/1/rows/*/gate.parquet")))]
    for rows in everyone:
        assert stock(render(rows)).input_ids == encoder.header + encoder.rows(rows)
    assert sum(len(encoder.rows(rows)) for rows in everyone) / sum(map(len, everyone)) < 9


@pytest.mark.parametrize("vocabulary", ENCODERS)
def test_a_long_history_keeps_its_header_its_newest_rows_and_its_whole_budget(vocabulary):
    encoder, rows = encoder_of(vocabulary, context=700), HISTORIES[0]
    prompt = encoder.prompt(rows, 10)
    kept = encoder.decode(prompt).count("\n") - HEADER.count("\n")
    assert 0 < kept < len(rows)
    assert encoder.decode(prompt) == render(rows[-kept:])
    assert 0 <= 700 - len(prompt) - 10 * encoder.row_limit < len(encoder.row(rows[-kept - 1]))
    with pytest.raises(Fault, match="no room for a history"):
        encoder.prompt(rows, 100)


def test_primary_training_drops_no_row_and_mixes_no_patients():
    encoder, rng = encoder_of(context=256), random.Random(0)
    windows = [window for rows in HISTORIES for window in encoder.windows(rows)]
    assert [row for window in windows for row in window] == [row for rows in HISTORIES for row in rows]
    batches = [whole_histories(b) for b in epoch_of([window_of(w, encoder, rng) for w in windows], 1024, rng)]
    sequences = [sequence.tolist() for batch in batches for sequence in batch.tokens]
    assert len(sequences) == len(windows)
    assert all(len(tokens) <= 256 and tokens.count(encoder.header[0]) == 1 for tokens in sequences)


@pytest.mark.parametrize("context", [4096, 400])
def test_cuts_that_share_a_pass_get_the_outputs_of_separate_passes(context):
    encoder = encoder_of(context=context)
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=encoder.tokenizer.get_vocab_size(),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=1,
        initializer_range=0.3,
    )
    model = AutoModelForCausalLM.from_config(config).eval()
    samples = [
        Sample(rows[:length], [Branch(cut, rows[cut + 5 : cut + 6 + cut % 2]) for cut in cuts], control=False)
        for rows, length, cuts in zip(HISTORIES, (60, 9), ((45, 52, 60), (9,)), strict=False)
    ]
    [batch] = steering_batches(samples, encoder, 10)
    outputs = model(batch.tokens, position_ids=batch.positions, attention_mask=batch.visible).logits
    for sample, logits, targets in zip(samples[::-1], outputs, batch.targets, strict=True):
        start, place = len(sample.history) - len(encoder.newest(sample.history, 10)), batch.first
        assert (targets[:place] == IGNORED).all()
        for cut, rows in sample.branches:
            prompt, written = encoder.header + encoder.rows(sample.history[start:cut]), encoder.rows(rows)
            alone = model(torch.tensor([prompt + written])).logits[0, len(prompt) - 1 : -1]
            span = slice(place, place := place + len(written))
            torch.testing.assert_close(logits[span], alone, atol=1e-3, rtol=1e-3)
            assert targets[span].tolist() == written
