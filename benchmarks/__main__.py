"""`python -m benchmarks [NAME]`. The last line of output is one JSON object."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import accuracy, claims, forecast, layouts, objectives, privacy, runs, scale, vocabularies, whole
from benchmarks.models.suite import PARTS, models

BENCHMARKS: dict[str, Callable[[Path], runs.Figures]] = {
    run.__name__: run
    for run in (
        *(runs.demo, runs.pretrained, runs.hundred, accuracy.accuracy, objectives.objectives, models),
        *(vocabularies.vocabularies, privacy.privacy, forecast.forecast),
        *(whole.prototype, whole.screening, whole.commands, claims.claims, layouts.layouts, scale.scale),
    )
}

names = sys.argv[1:] or list(BENCHMARKS)
BENCHMARKS |= {f"models-{part}": partial(models, parts=(part,)) for part in PARTS}
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"no benchmark is named {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
figures = {}
for name in names:
    with TemporaryDirectory(prefix="prism-bench-") as folder:
        figures[name] = BENCHMARKS[name](Path(folder))
print(json.dumps(figures[names[0]] if len(names) == 1 else figures))
