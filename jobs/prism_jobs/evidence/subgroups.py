"""Results by age band, sex and provenance, in which no count from 1 to 10 is shown or follows from the totals."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from prism_jobs.claims.admission import PROVENANCES

MIN_CELL = 11
AGE_BANDS = {"under 18": 0, "18 to 44": 18, "45 to 64": 45, "65 to 74": 65, "75 and over": 75}
SEXES, OTHER = ("female", "male"), "other or not given"


class Cell(NamedTuple):
    patients: int
    suggested: int

    @property
    def is_small(self) -> bool:
        return min(self.suggested, self.patients - self.suggested) < MIN_CELL

    @property
    def bounds(self) -> tuple[int, int]:
        """All that is said of `suggested`. Zero is masked too, or a few errors in all would show where they are."""
        if not self.is_small:
            return self.suggested, self.suggested
        if self.patients < 2 * MIN_CELL:
            return 0, self.patients
        return (0, MIN_CELL - 1) if self.suggested < MIN_CELL else (self.patients - MIN_CELL + 1, self.patients)


def by_subgroup(
    age: np.ndarray, sex: np.ndarray, provenance: np.ndarray, kinds: Mapping[str, np.ndarray], suggested: np.ndarray
) -> dict[str, Any]:
    """For each of `age`, `sex` and `provenance`, and each kind of patient, its groups."""
    band = np.digitize(age, list(AGE_BANDS.values())[1:])
    divisions = {
        "age": {name: band == place for place, name in enumerate(AGE_BANDS)},
        "sex": {name: sex == name for name in SEXES} | {OTHER: ~np.isin(sex, SEXES)},
        "provenance": provenance_groups(provenance),
    }
    return {
        division: {
            kind: by_group({name: group & of_kind for name, group in groups.items()}, suggested)
            for kind, of_kind in kinds.items()
        }
        for division, groups in divisions.items()
    }


def provenance_groups(provenance: np.ndarray) -> dict[str, np.ndarray]:
    return {name: provenance == name for name in PROVENANCES}


def by_group(groups: Mapping[str, np.ndarray], suggested: np.ndarray) -> dict[str, dict[str, Any] | None]:
    return suppress({name: Cell(int(group.sum()), int(suggested[group].sum())) for name, group in groups.items()})


def suppress(cells: Mapping[str, Cell]) -> dict[str, dict[str, Any] | None]:
    """A small group is None, with as many of the next smallest as it takes to hide it. Failing that, all are.

    Which are hidden depends on their sizes alone, or the choice itself would tell of the counts.
    """
    by_size = sorted((name for name in cells if cells[name].patients), key=lambda name: cells[name].patients)
    count = sum(cells[name].patients < MIN_CELL for name in by_size)
    while 0 < count < len(by_size) and (count == 1 or sum(cells[name].patients for name in by_size[:count]) < MIN_CELL):
        count += 1
    return (_shown(cells, by_size[:count]) if count < len(by_size) else None) or dict.fromkeys(cells)


def _shown(cells: Mapping[str, Cell], hidden: list[str]) -> dict[str, dict[str, Any] | None] | None:
    """None if the totals would give a small count away."""
    rest = Cell(sum(cells[name].patients for name in hidden), sum(cells[name].suggested for name in hidden))
    visible = {name: cell for name, cell in cells.items() if name not in hidden}
    ranges = [(cell, *cell.bounds) for cell in visible.values()] + [(rest, 0, rest.patients)]
    ranges = [(cell, low, high) for cell, low, high in ranges if low < high]
    # The total fixes every masked count at once: if there is only one, or if all lie at the same end of their ranges.
    ends = [(cell.suggested == low, cell.suggested == high) for cell, low, high in ranges]
    fixed = len(ranges) == 1 or any(map(all, zip(*ends, strict=True)))
    if fixed and any(0 < n < MIN_CELL for cell, *_ in ranges for n in (cell.suggested, cell.patients - cell.suggested)):
        return None

    def show(cell: Cell) -> dict[str, Any]:
        low, high = cell.bounds
        if fixed or low == high:
            return cell._asdict()
        return {"patients": cell.patients, "suggested": None, "between": [low, high]}

    return {name: None if name in hidden else show(cell) for name, cell in cells.items()}
