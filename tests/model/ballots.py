"""A vote step on a trained pool's real models, and a real vLLM server for it."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import psutil
from benchmarks.models.serving import VLLM_SERVE, free_port, launch, wait_until_healthy
from safetensors.torch import load_file, save_file

from prism_core import pod, zones
from prism_core.manifests import file_digest
from prism_core.steps import Artifact, make_step
from prism_core.store import open_store
from prism_core.workspace import Workspace
from prism_jobs.claims.timelines import Timeline, read_timelines, write_timelines
from prism_jobs.execute import execute
from prism_jobs.voting.server import stage
from prism_jobs.voting.tickets import FIRES, STEERED, UNSTEERED
from prism_jobs.voting.vote import open_engine
from support import PVE, missing

POOL = "main/p3/0"
PRIMARY_WEIGHTS, ADAPTER_WEIGHTS = "model.safetensors", "adapter_model.safetensors"


def edit_weights(path, change):
    save_file({name: change(name, weights) for name, weights in load_file(path).items()}, path, {"format": "pt"})


class Ballot:
    """Pool 0's models in a store of their own, so that a test may change them, and pool 1's histories to vote on."""

    def __init__(self, trained, folder):
        self.folder, self.root, self.server = folder, folder / "store", None
        self.store = open_store(str(self.root))
        self.primary, self.adapter, self.gate = (
            shutil.copytree(trained.file(0, kind, ""), self.root / zones.pool_prefix(POOL) / kind)
            for kind in ("primary", "adapter", "gate")
        )
        path = next(trained.out.glob("pools/main/p3/1/rows/*/gate.parquet"))
        self.histories = [rows[: len(rows) // 2 + 1] for _, rows in read_timelines(path)][:40]
        self.prompts = self.root / zones.RUNS / "prompts"
        self.ask(STEERED, enumerate(self.histories))
        self.ask(UNSTEERED, enumerate(self.histories[:4], -4))

    def ask(self, group, timelines):
        (self.prompts / group).mkdir(parents=True, exist_ok=True)
        write_timelines(self.prompts / group / "1.parquet", map(Timeline._make, timelines))

    def step(self, test=PVE["test"], builtin=False):
        reads = {
            folder.name: Artifact(
                folder=f"{folder.relative_to(self.root)}/",
                files={str(path.relative_to(folder)): file_digest(path) for path in folder.rglob("*.*")},
            )
            for folder in (self.primary, self.adapter, self.gate, self.prompts)
        }
        step = make_step("vote", "run", f"{zones.RUNS}fires/", {"test": test, "budgetRows": 10}, reads, pool=POOL)
        return step.model_copy(update={"server": None if builtin else self.server})

    def engine(self, **changes):
        work = Workspace(self.step(**changes), self.store, Path(mkdtemp(dir=self.folder)))
        return open_engine(work, vouch=lambda fires: None)

    def vote(self, progress=lambda share: None, **changes):
        step = self.step(**changes)
        execute(step, self.store, self.folder / "scratch", progress)
        return json.loads(self.store.read(step.folder + FIRES))

    def stage(self):
        models = self.folder / "models"
        stage(Workspace(self.step(), self.store, models), models)
        return models / pod.SERVER_CONFIG


class Server:
    """vLLM, started from the file that `stage` writes. From then on the ballot votes through it."""

    def __init__(self, ballot):
        self._python = os.environ.get("PRISM_VLLM_PYTHON") or missing("PRISM_VLLM_PYTHON names no Python with vLLM")
        self._config, self._port, self._log = ballot.stage(), free_port(), ballot.folder / "vllm.log"
        self.adapter = self._config.parent / "in/adapter"
        self._url = ballot.server = f"http://127.0.0.1:{self._port}"
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        self._process = launch([self._python, *VLLM_SERVE, "--config", self._config], self._port, self._log)

    def wait(self):
        wait_until_healthy(self._process, self._url, self._log)

    def kill(self):
        children = psutil.Process(self._process.pid).children(recursive=True) if self._process.poll() is None else []
        self._process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                if "resource_tracker" not in " ".join(child.cmdline()):  # it frees the others' shared memory, and ends
                    child.kill()
        self._process.wait()
