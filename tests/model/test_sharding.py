"""A primary in two processes, on CPUs. The same code runs on GPUs, with NCCL in place of gloo."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from operator import getitem

import psutil
import pytest
import torch
from safetensors.torch import load_file

from bases import tied_base
from prism_core.errors import Fault, InputError
from prism_core.store import open_store
from prism_jobs.execute import execute
from prism_jobs.training import loop, primary, sharded
from prism_jobs.training.checkpoints import Checkpoints
from prism_jobs.training.processes import processes
from prism_jobs.training.shard import Shard
from support import ROOT, Project, resource, write_manifest

FOR_EVER = "import threading; threading.Event().wait()"


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """The rounding of bfloat16 would hide a small mistake in the maths."""
    for module in (loop, sharded):
        monkeypatch.setattr(module, "has_bfloat16", lambda: False)


def trainers():
    """Other tests' servers and background runs are children too."""
    children = [child.as_dict(["pid", "cmdline"]) for child in psutil.Process().children()]
    return [child["pid"] for child in children if processes.__module__ in (child["cmdline"] or [])]


@pytest.fixture
def no_process_left():
    yield
    assert not trainers()


def ready(folder):
    """A project whose one remaining step is a primary of about a dozen updates."""
    base = tied_base(folder.with_name("base"))
    spec = {"model": {"base": base, "contextTokens": 256}, "training": {"epochs": 0.25, "batchTokens": 500}}
    claims = {"synthetic": {"patientsPerPool": 60}}
    folder.mkdir()
    write_manifest(folder / "prism.yaml", resource("Ensemble", "main", pools=1, claims=claims, **spec))
    Project(folder).advance(lambda step: step.kind != "primary")
    return Project(folder)


def train(project, count, progress=lambda share: None):
    [step] = project.plan().ready.values()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRISM_PROCESSES", str(count))
        manifest = execute(step, open_store(str(project.out)), project.folder / "tmp", progress)
    return manifest, load_file(project.out / step.folder / "model.safetensors")


def assert_same_but_for_rounding(weights, expected):
    """An update moves a weight by about the learning rate, which is at least 3e-4."""
    assert weights.keys() == expected.keys()
    for name in expected:
        assert (weights[name] - expected[name]).abs().mean() < 2e-6, name


def held(shard):
    """Bytes of weights, gradients and optimizer state that are in this process as an update is applied."""
    sizes = []

    def measure(optimizer, *_):
        weights = list(shard.model.parameters())
        moments = [state[name] for state in optimizer.state.values() for name in ("exp_avg", "exp_avg_sq")]
        for tensors in (weights, [part.grad for part in weights], moments):
            storages = [tensor.to_local().untyped_storage() for tensor in tensors]
            sizes.append(sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values()))

    with shard.optimizer.register_step_post_hook(measure):
        shard.update(0, [torch.tensor([[1, 2, 0, 0], [2, 3, 0, 0]]).numpy()])
    return sizes


def test_two_processes_each_hold_half_of_a_tied_model_and_train_it_as_one_does(tmp_path, monkeypatch, no_process_left):
    windows, holdings, shares = [], [], []

    @contextmanager
    def watched(*arguments):
        def spy(method, *arguments):
            if method is Shard.update:
                windows.append(len(arguments[1]))
            return call(method, *arguments)

        with processes(*arguments) as call:
            yield spy
            holdings.extend(call(held))

    monkeypatch.setattr(sharded, "processes", watched)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}{os.pathsep}{ROOT / 'tests'}", os.pathsep)  # for `held`
    project = ready(tmp_path / "one")
    two, weights = train(project.copy(tmp_path), 2, shares.append)
    one, expected = train(project, 1)

    assert_same_but_for_rounding(weights, expected)
    assert min(windows) == 1 < max(windows), "some updates leave a process without a history, and some do not"
    assert "lm_head.weight" not in weights
    assert two.facts == one.facts
    assert {key for key, _ in two.outputs.items() ^ one.outputs.items()} <= {one.folder + "model.safetensors"}
    assert shares == [done / len(windows) for done in range(1, one.facts["updates"] + 1)]
    whole = 4 * one.facts["parameters"]
    assert holdings == [pytest.approx([whole / 2, whole / 2, whole], rel=0.01)] * 2


def test_a_killed_primary_resumes_in_another_number_of_processes(tmp_path, monkeypatch, no_process_left):
    project = ready(tmp_path / "broken")
    unbroken, expected = train(project.copy(tmp_path), 1)
    monkeypatch.setattr(Checkpoints, "due_after", lambda self, done, updates: done in (3, 6, 9))
    seen = []

    def stop_after_update_4_and_kill_after_7(share):
        seen.append(round(share * unbroken.facts["updates"]))
        if seen == [1, 2, 3, 4]:
            raise Fault("stopped")
        if seen[-1] == 7:
            psutil.Process(max(trainers())).kill()

    with pytest.raises(Fault, match="stopped"):
        train(project, 1, stop_after_update_4_and_kill_after_7)
    with pytest.raises(Fault, match="of 2 died with status -9"):
        train(project, 2, stop_after_update_4_and_kill_after_7)
    assert seen[4:] == [4, 5, 6, 7]
    resumed, weights = train(project, 1)
    assert resumed.facts["resumedAt"] == 6 < 9 < resumed.facts["updates"]
    assert_same_but_for_rounding(weights, expected)


def run_each(*programs):
    with processes(len(programs), partial(getitem, programs)) as call:
        call(exec)


@pytest.mark.parametrize(
    ("program", "error", "cause"),
    [
        ("from prism_core.errors import InputError; raise InputError('bad base')", InputError, "^bad base$"),
        ("1 / 0", RuntimeError, "(?s)in training process 2:.*ZeroDivisionError"),
        ("import os; os._exit(7)", Fault, "process 2 of 2 died with status 7"),
    ],
)
def test_a_failure_in_one_process_ends_another_that_waits_for_it(no_process_left, program, error, cause):
    with pytest.raises(error, match=cause):
        run_each(FOR_EVER, program)


def test_busy_processes_end_when_their_leader_is_killed():
    program = f"print(flush=True); {FOR_EVER}"
    script = f"""
from functools import partial
from operator import getitem
from prism_jobs.training.processes import processes
with processes(2, partial(getitem, {[program] * 2!r})) as call:
    call(exec)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as leader:
        assert leader.stdout.read(2) == b"\n\n"
        leader.kill()
        leader.communicate(timeout=60)  # returns once the others, which share its pipe, are gone


@pytest.mark.parametrize(("count", "gpus", "error"), [("two", 0, InputError), ("0", 0, InputError), ("4", 2, Fault)])
def test_an_impossible_number_of_processes_is_refused(monkeypatch, count, gpus, error):
    monkeypatch.setenv("PRISM_PROCESSES", count)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(error, match="PRISM_PROCESSES is"):
        sharded.process_count()


def fill_a_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize(
    ("allocate", "advice"),
    [
        (fill_a_gpu, "a GPU with more memory, or more GPUs"),
        (lambda: torch.empty(1 << 60), "more memory"),
        (lambda: run_each(FOR_EVER, "bytearray(1 << 60)"), "more memory"),
    ],
)
def test_running_out_of_memory_is_a_fault_that_says_what_to_change(tmp_path, monkeypatch, allocate, advice):
    monkeypatch.setattr(primary, "run", lambda work: allocate())
    with pytest.raises(Fault, match=f"^out of memory in the primary .*: give it {advice}.*training.batchTokens"):
        train(ready(tmp_path / "project"), 1)
