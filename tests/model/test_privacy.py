"""Rare codes, and differential privacy with the patient as the unit."""

import json
import random
from functools import partial

import pytest
import torch
from opacus.accountants import PRVAccountant
from safetensors.torch import load_file

from prism_core.planner import PUBLIC_CODES, TRAIN
from prism_core.resources.privacy import Differential, Privacy
from prism_jobs.claims.public_cells import MAX_CODES
from prism_jobs.claims.table import Row, codes_in
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.examples.private_drawing import private_samples
from prism_jobs.examples.step import read_examples
from prism_jobs.model.encoding import Encoder
from prism_jobs.model.fitting import fitted_encoder
from prism_jobs.model.rare_codes import event_of, frequent, parent_of
from prism_jobs.training.private import Account, noisy_gradient
from support import PVE, Project, history, prism, resource, write_manifest

VISIT, DRUG = "CPT-99213: Visit", "ATC-C09AA03-314076: lisinopril"
PRIVATE = {"differential": {"epsilon": 4, "sampleRate": 0.25}}


def patient(what=VISIT, why=""):
    [row] = history(what)
    return [Row(*row[:3], (*row.event[:3], why))]


POOL = [
    *[patient(why="ICD-I10: Hypertension")] * 3,
    *(patient(why=f"ICD-E11.6{digit}: Diabetes;ICD-I10: Hypertension") for digit in "125"),
    *[patient(f"{DRUG} [#90 DS:90]")] * 3,
    patient(f"{DRUG} [#7 DS:7]"),
    patient("CPT-0042T: Zebrafish assay", "ICD-Q87.2: Zebra syndrome") * 20,
]


def encoder_of(**privacy):
    return fitted_encoder(POOL, "cell", None, 2048, Privacy(min_patients=3, **privacy))


def tokens_with(encoder, text):
    return [token for token in encoder.tokenizer.get_vocab() if text in token]


@pytest.mark.parametrize("generalise", [False, True])
def test_a_code_of_too_few_patients_is_no_token_unless_it_is_kept(generalise):
    plain, keeping = encoder_of(generalise=generalise), encoder_of(generalise=generalise, keep=["ICD-Q87"])
    assert tokens_with(plain, "ICD-I10")
    assert not tokens_with(plain, "Q87") + tokens_with(plain, "0042T") + tokens_with(plain, "E11.61")
    assert tokens_with(keeping, "Q87") == ["ICD-Q87.2: Zebra syndrome"]
    assert not tokens_with(keeping, "0042T")


@pytest.mark.parametrize(
    ("what", "why", "shown"),
    [
        (VISIT, "ICD-E11.61: Diabetes;ICD-E11.69: Never seen;ICD-I10: Hypertension", f"{VISIT} | ICD-E11.6;ICD-I10"),
        ("CPT-0042T: Zebrafish assay", "ICD-Q87.2: Zebra syndrome", "Office |  |  |  |\n"),
        (f"{DRUG} [#7 DS:7]", "", f"| {DRUG} |"),
        (f"{DRUG} [#90 DS:90]", "", f"| {DRUG} [#90 DS:90] |"),
    ],
)
def test_a_generalised_code_is_its_nearest_frequent_parent_or_nothing_in_prompts_too(what, why, shown, tmp_path):
    fitted = encoder_of(generalise=True)
    fitted.tokenizer.save(str(tmp_path / "tokenizer.json"))
    fitted.save(tmp_path)
    encoder = Encoder.load(tmp_path)
    assert shown in encoder.decode(encoder.prompt(patient(what, why), 10))
    assert not any(rare in path.read_text() for path in tmp_path.iterdir() for rare in ("Zebra", "Q87", "0042T"))


@pytest.mark.parametrize("vocabulary", ["cell", "subword"])
def test_no_word_of_a_suppressed_code_becomes_a_subword(vocabulary):
    assert not tokens_with(fitted_encoder(POOL, vocabulary, None, 8192, Privacy(min_patients=3)), "Zebra")


def test_a_parent_does_not_show_that_one_patient_has_exactly_that_code():
    assert frequent([*POOL, patient(why="ICD-E11.6: Complicated")], 3, ())["ICD-E11.6"] == "ICD-E11.6"


def test_a_parent_does_not_borrow_the_patients_of_a_frequent_child():
    pool = [*[patient(why="ICD-E11.9: Common")] * 5, patient(why="ICD-E11.0: Rare")]
    assert [code for code in frequent(pool, 3, ()) if code.startswith("ICD")] == ["ICD-E11.9"]


def test_parents_follow_each_systems_levels():
    def line(code):
        return [code, *line(parent)] if (parent := parent_of(code)) else [code]

    assert line("ATC-C09AA03-314076")[1:] == ["ATC-C09AA03", "ATC-C09AA", "ATC-C09A", "ATC-C09", "ATC-C"]
    assert line("ICD-E11.65")[1:] == ["ICD-E11.6", "ICD-E11"]
    assert line("ATC-C03D-1234")[1:] == ["ATC-C03D", "ATC-C03", "ATC-C"]
    assert line("CPT-99213")[1:] == []


def test_both_rounds_together_keep_to_the_budget_by_another_accountant_too():
    primary = Account(Differential(epsilon=3)).spend(60)
    both = Account.of(json.loads(json.dumps(primary.facts["spent"]))).spend(300)
    assert primary.epsilon < 2 < 2.95 < both.epsilon <= 3
    other = PRVAccountant()
    other.history = both.rounds
    assert 2.4 < other.get_epsilon(1e-6, eps_error=0.1) < 3


def private_gradient(slopes, noise):
    weights = torch.zeros(20_000, requires_grad=True)
    noisy_gradient([weights], (partial(lambda slope: (weights * slope).sum().backward(), s) for s in slopes), noise)
    return weights.grad


def test_no_patient_moves_an_update_by_more_than_one_clip():
    others = [torch.ones(20_000)] * 3
    moved = private_gradient([*others, torch.linspace(-1e6, 1e6, 20_000)], 0) - private_gradient(others, 0)
    assert moved.norm().item() == pytest.approx(1, abs=1e-3)


def test_an_update_that_draws_nobody_has_its_noise_and_no_seed_repeats_it():
    draws = []
    for _ in range(2):
        torch.manual_seed(0)
        draws.append(private_gradient([], noise=2))
    assert draws[0].std().item() == pytest.approx(2, rel=0.1)
    assert not torch.equal(*draws)


def project_of(folder, privacy, patients=150, **condition):
    prism("synth", "--out", folder / "claims", "--patients", patients, "--seed", 5)
    return declared(Project(folder), privacy, **condition)


def declared(project, privacy, **condition):
    gate = {"minCases": 1, "minControls": 1}
    write_manifest(
        project.manifest,
        resource("Ensemble", "main", pools=1, claims={"uri": "claims"}, privacy=privacy, training={"epochs": 0.5}),
        resource("Condition", "pve", ensemble="main", gate=gate, training={"steps": 4}, **PVE | condition),
    )
    return project


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    project = project_of(tmp_path_factory.mktemp("private"), PRIVATE)
    return project, project.advance(lambda step: True)


@pytest.mark.xdist_group("private")
def test_a_private_ensemble_trains_both_rounds_once_and_reports_epsilon(private):
    project, planned = private
    [pool] = planned.steered["pve"]
    assert pool.tries == 1
    assert 0 < pool.primary.facts["epsilon"] < planned.epsilon_of("pve") == planned.epsilon() <= 4
    assert [updates for *_, updates in pool.adapter.facts["spent"]["rounds"]] == [2, 4]
    lora = load_file(project.out / pool.adapter.folder / "adapter_model.safetensors")
    assert all(weights.any() for name, weights in lora.items() if "lora_B" in name)


@pytest.mark.xdist_group("private")
def test_a_private_vocabulary_is_the_same_for_other_patients(private, tmp_path):
    project, planned = private
    other = Project(tmp_path)
    (tmp_path / "claims").mkdir()
    (tmp_path / "claims/codes.csv").write_bytes((project.folder / "claims/codes.csv").read_bytes())
    lines = "".join(f"P{number},1900,unknown,1999-01-01,CPT-0042T,Q87.2\n" for number in range(20))
    (tmp_path / "claims/claims.csv").write_text(f"patient_id,birth_year,sex,service_date,code,diagnoses\n{lines}")
    declared(other, PRIVATE).keep("main")
    [(_, primary)] = other.advance(lambda step: True).results("primary")
    for name in ("tokenizer.json", "table.json", "config.json"):
        ours = project.out / planned.steered["pve"][0].primary.folder / name
        assert (other.out / primary.folder / name).read_bytes() == ours.read_bytes()


@pytest.mark.xdist_group("private")
def test_a_private_sample_is_one_patients_own_and_each_is_drawn_at_most_once(private):
    project, _ = private
    histories = dict(read_timelines(next(project.out.glob(f"pools/*/*/0/rows/*/{TRAIN}"))))
    marked = {p: [row._replace(event=(str(p), *row.event[1:])) for row in rows] for p, rows in histories.items()}
    examples = read_examples(next(project.out.glob(f"pools/*/*/0/examples/*/{TRAIN}")))
    samples = list(private_samples(marked, examples, [event_of("CPT-82197")], 1, 2, random.Random(0)))
    owners = [owner for sample in samples for owner in {row.event[0] for row in sample.history}]
    assert len(owners) == len(set(owners)) == len(samples) > 20
    written = {
        code for s in samples for _, rows in s.branches for row in rows for code in codes_in(f"| {row.event[2]} |")
    }
    assert written == {"CPT-82197"}


@pytest.mark.xdist_group("private")
@pytest.mark.parametrize(
    ("privacy", "said"),
    [
        ({"minPatients": 100}, "spec.test needs CPT-82197, which fewer than 100"),
        ({"minPatients": 100, "keep": ["CPT-82197"]}, "spec.early needs ATC-C03DZ01"),
        ({"minPatients": 100, "keep": ["CPT-82197", "ATC-C03"]}, None),
        ({"minPatients": 100, "keep": ["CPT-82197"], "generalise": True}, "spec.early needs ATC-C03DZ01"),
        ({"minPatients": 3, "generalise": True}, None),
    ],
)
def test_a_condition_that_needs_a_suppressed_code_is_refused_before_training(private, tmp_path, privacy, said):
    project = declared(private[0].copy(tmp_path), privacy)
    planned = project.advance(lambda step: step.kind == "census")
    assert [said in str(failure) for failure in planned.failures] == [True] * bool(said)
    assert bool(planned.ready) == (said is None)


@pytest.mark.xdist_group("private")
def test_a_test_in_no_public_table_is_refused_with_differential_privacy(private, tmp_path):
    project = declared(private[0].copy(tmp_path), PRIVATE, test=["ICD-E27.A4"])
    codes = project.folder / "claims/codes.csv"
    codes.write_text("".join(line for line in codes.read_text().splitlines(True) if "E27.A4" not in line))
    project.edit("main", claims={"uri": "claims", "revision": 2})
    [failure] = project.advance(lambda step: step.kind in ("claims", "census")).failures
    assert "is in no public code table; list it in the Ensemble's privacy.keep" in str(failure)


@pytest.mark.xdist_group("private")
@pytest.mark.parametrize("source", ["meds", "long table"])
def test_a_table_made_from_the_patients_or_too_long_stays_out_of_a_private_vocabulary(private, tmp_path, source):
    project = private[0].copy(tmp_path)
    if source == "meds":
        prism("meds", project.folder / "claims", "--out", project.folder / "meds")
    else:
        with (project.folder / "claims/codes.csv").open("a") as table:
            table.writelines(f"CPT-X{number},Something\n" for number in range(MAX_CODES))
    project.keep("main")
    project.edit("main", claims={"uri": "meds" if source == "meds" else "claims", "revision": 2})
    [(_, partition)] = project.advance(lambda step: step.kind != "primary").results("partition")
    [listed] = (json.loads((project.out / key).read_text()) for key in partition.outputs if key.endswith(PUBLIC_CODES))
    assert {"POS-11", "ICD-E11"} < listed.keys()
    assert "CPT-82197" not in listed
    assert ("ATC-C03DZ01-211582" in listed) == (source != "meds")
