"""The local runner's part in an erasure. It has no clock of its own, so one begins and ends only within a run."""

from collections.abc import Mapping
from datetime import UTC, datetime

from prism_cli.display import Display
from prism_core import zones
from prism_core.consent.erasure import erase
from prism_core.consent.register import Register, refresh, write_register
from prism_core.manifests import Manifest
from prism_core.planner import Plan, is_due
from prism_core.resources.loading import Resources
from prism_core.results import forget_runs
from prism_core.steps import Step
from prism_core.store import Store


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def read_lists(store: Store, resources: Resources) -> dict[str, Register]:
    return {name: found for name, each in resources.ensembles.items() if (found := refresh(store, each, now()))}


def begin_erasures(
    store: Store,
    resources: Resources,
    manifests: Mapping[str, Manifest],
    registers: dict[str, Register],
    display: Display,
) -> None:
    for name, register in registers.items():
        if is_due(resources, manifests, register, now()):
            registers[name] = register.begin()
            write_register(store, registers[name])
            display.erasure("erasure begun", registers[name])


def runnable(current: Plan) -> list[Step]:
    """If people were listed while an erasure lay interrupted, it ends without new models. Theirs then begins."""
    overtaken = [name for name, register in current.registers.items() if register.erasing and register.waiting]
    held = tuple(f"{zones.POOLS}{name}/" for name in overtaken)
    # Examples learn nothing, and the adapters of the other pools are traced through them.
    return [step for step in current.ready.values() if step.kind == "examples" or not step.folder.startswith(held)]


def end_erasures(store: Store, registers: dict[str, Register], display: Display) -> bool:
    """For when no step is left to run. Returns whether there were any."""
    erasing = [register for register in registers.values() if register.erasing]
    for register in erasing:
        forget_runs(store)
        registers[register.ensemble] = erase(store, register, (), now())
        display.erasure("erasure ended", register)
    return bool(erasing)
