"""Running one step. Every runner comes through here."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from prism_core.manifests import Manifest
from prism_core.steps import Kind, Step
from prism_core.store import Store
from prism_core.workspace import Progress, Workspace

# Imported on demand, since only some of them need torch.
MODULES: dict[Kind, str] = {
    "base": "model.base",
    "claims": "snapshot",
    "census": "examples.census",
    "partition": "claims.partition",
    "examples": "examples.step",
    "cohort": "voting.cohort",
    "primary": "training.primary",
    "adapter": "training.adapter",
    "gate": "training.gate",
    "vote": "voting.vote",
    "tally": "voting.tally",
}


def execute(step: Step, store: Store, scratch: Path, progress: Progress = lambda share: None) -> Manifest:
    job = import_module(f"prism_jobs.{MODULES[step.kind]}")
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch) as folder:
        work = Workspace(step, store, Path(folder), progress)
        return work.finish(job.run(work))
