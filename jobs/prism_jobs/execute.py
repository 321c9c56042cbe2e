"""Running one step. Every runner comes through here."""

import gc
import re
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from prism_core.errors import Fault, PrismError
from prism_core.manifests import Manifest
from prism_core.steps import VOTING, Kind, Step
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
    "baseline": "evidence.baseline",
    "shortlist": "voting.shortlist",
    "search": "voting.search",
    "redact": "voting.redact",
    "recount": "voting.vote",
    "tally": "voting.tally",
}

# How torch, CUDA's libraries, DuckDB and the kernel say it. Their exceptions share no type.
OUT_OF_MEMORY = re.compile(r"out of memory|can(no|')t allocate memory|bad_alloc|_ALLOC_FAILED|MemoryError", re.I)
SMALLER: dict[Kind, str] = {
    "primary": ", or more GPUs; or lower training.batchTokens or model.contextTokens, or choose a smaller base",
    "adapter": "; or lower training.batchSize, training.cuts or model.contextTokens, or choose a smaller base",
    **dict.fromkeys(("gate", *VOTING), "; or lower model.contextTokens, or choose a smaller base"),
}


def execute(step: Step, store: Store, scratch: Path, progress: Progress = lambda share: None) -> Manifest:
    job = _imported(f"prism_jobs.{MODULES[step.kind]}")
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch) as folder:
        work = Workspace(step, store, Path(folder), progress)
        try:
            return work.finish(job.run(work))
        except Exception as error:
            if isinstance(error, PrismError) or not OUT_OF_MEMORY.search(text := f"{type(error).__name__}: {error}"):
                raise
            memory = "a GPU with more memory" if re.search("CUDA|CUBLAS|CUDNN", text) else "more memory"
            raise Fault(f"out of memory in the {step.title}: give it {memory}{SMALLER.get(step.kind, '')}") from error


def _imported(name: str) -> ModuleType:
    """What torch and transformers make as they load stays for good, and collecting it takes a quarter of the time."""
    if name not in sys.modules:
        gc.collect()  # or an earlier step's model would be frozen with them
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]
