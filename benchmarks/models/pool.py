"""One pool, trained by the real steps, and other pools' patients to show it."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

from prism_core.manifests import Manifest, file_digest, read_manifests
from prism_core.planner import TRAIN, plan
from prism_core.resources.base import API_VERSION
from prism_core.resources.loading import load
from prism_core.steps import Artifact, Kind, Step, make_step
from prism_core.store import open_store
from prism_core.workspace import Progress
from prism_jobs.claims.table import Row
from prism_jobs.claims.timelines import Timeline, read_timelines, write_timelines
from prism_jobs.execute import execute

PVE = {"test": ["CPT-82197"], "early": ["ATC-C03DZ01"], "late": ["CPT-90941"]}
POOLS, BUDGET_ROWS = 4, 10
HISTORY_ROWS = {"short": 16, "long": 64}

Histories = list[list[Row]]


class Recipe(NamedTuple):
    model: dict[str, Any]
    patients: int
    primary: dict[str, Any]
    adapter: dict[str, Any]


class Pool:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder, self._root = folder, folder / "store"
        self.store = open_store(str(self._root))
        claims = {"synthetic": {"patientsPerPool": recipe.patients}}
        gate = {"minCases": 1, "minControls": 1}
        specs = {
            "Ensemble": {"pools": POOLS, "claims": claims, "model": recipe.model, "training": recipe.primary},
            "Condition": PVE
            | {"ensemble": "main", "budgetRows": BUDGET_ROWS, "training": recipe.adapter, "gate": gate},
        }
        head = {"apiVersion": API_VERSION, "metadata": {"name": "main"}}
        folder.mkdir(parents=True, exist_ok=True)
        manifest = folder / "prism.yaml"
        manifest.write_text("\n---\n".join(json.dumps(head | {"kind": k, "spec": spec}) for k, spec in specs.items()))
        self._resources = load([manifest])

    def reach(self, kind: Kind) -> Step:
        """Run the first pool's steps up to its first of this kind, and return that one."""
        while True:
            planned = plan(self._resources, read_manifests(self.store), {})
            if planned.failures:
                raise planned.failures[0]
            steps = [*planned.finished.values(), *planned.ready.values()]
            own = [step for step in steps if not step.pool or step.pool.endswith("/0")]
            if wanted := [step for step in own if step.kind == kind]:
                return wanted[0]
            self.run(next(step for step in own if step.folder in planned.ready))

    def run(self, step: Step, progress: Progress = lambda share: None) -> Manifest:
        return execute(step, self.store, self.folder / "scratch", progress)

    def path(self, files: Artifact | Manifest) -> Path:
        return self._root / files.folder

    def others(self) -> Histories:
        paths = sorted(self._root.glob(f"pools/*/*/[!0]/rows/*/{TRAIN}"))
        return [rows for path in paths for _, rows in read_timelines(path)]

    def primary_on(self, step: Step, histories: Histories, training: dict[str, Any], **params: Any) -> Step:
        """The primary `step`, with other rows to train on."""
        folder = Path(mkdtemp(dir=self.path(step.reads["rows"]).parent))
        write_timelines(folder / TRAIN, map(Timeline._make, enumerate(histories)))
        rows = Artifact(folder=f"{folder.relative_to(self._root)}/", files={TRAIN: file_digest(folder / TRAIN)})
        params = step.params | params | {"training": step.params["training"] | training}
        under = step.folder.removesuffix(f"{step.id}/")
        return make_step("primary", step.owner, under, params, step.reads | {"rows": rows}, pool=step.pool)

    def subword_primary(self, step: Step) -> Path:
        """The same body with subword tokens, after one update."""
        rows = [row for history in self.others() for row in history][:20_000]
        pieces = [rows[start : start + 4] for start in range(0, len(rows), 4)]
        step = self.primary_on(
            step, pieces, {"epochs": 1e-6, "batchTokens": 1}, vocabulary="subword", contextTokens=None
        )
        return self.path(self.run(step))


def of_length(histories: Sequence[list[Row]], rows: int) -> Histories:
    return [history[:rows] for history in histories if len(history) >= rows]
