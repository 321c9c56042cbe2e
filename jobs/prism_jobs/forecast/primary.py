"""The primary that a forecast's file names, found in the folder of a run as the planner would find it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from prism_core.consent.lists import read_list
from prism_core.consent.register import People, Register, read_people, read_registers
from prism_core.errors import Breach, InputError
from prism_core.manifests import read_manifests
from prism_core.planner import plan
from prism_core.resources.checks import unknown
from prism_core.resources.derived import pools_of
from prism_core.resources.ensemble import Ensemble
from prism_core.resources.loading import Resources, load
from prism_core.steps import digest_of
from prism_core.store.folder import FolderStore
from prism_core.workspace import Workspace
from prism_jobs.claims.database import Database
from prism_jobs.claims.partition import pooled_snapshot
from prism_jobs.forecast.calibration import CALIBRATION, RECIPE, Calibration
from prism_jobs.forecast.forecaster import CODE_TABLES, Forecaster
from prism_jobs.forecast.sampling import Loaded
from prism_jobs.forecast.settings import Settings, load_settings
from prism_jobs.model.encoding import Encoder

FORECASTS = "forecasts/"


class Primary:
    def __init__(self, file: Path, out: Path, scratch: Path) -> None:
        self.settings = settings = load_settings(file)
        self.file, self.store, self.scratch = file, FolderStore(out), scratch
        manifest = file.parent / settings.manifest
        with suppress(RuntimeError):  # ~name of no user is a file's name, as in a shell
            manifest = file.parent / Path(settings.manifest).expanduser()
        ensemble = _ensemble(file, settings, load([manifest]))
        name, self.pool = ensemble.metadata.name, pools_of(ensemble)[settings.pool].spec.path
        registers = read_registers(self.store)
        self.excluded = _excluded(self.store, ensemble, registers.get(name))
        planned = plan(Resources({name: ensemble}), read_manifests(self.store), {}, registers)
        snapshot, primary = planned.result_of("claims", name), planned.result_of("primary", name, self.pool)
        if snapshot is None or primary is None:
            raise InputError(
                f"{out} has no primary of Ensemble {name} as {manifest} now describes it; "
                f"run `prism run {manifest} --out {out}`"
            )
        partition, files = planned.latest["partition", name, None], primary.artifact()
        self.division, self.digest = partition.params, files.digest
        self.first_date, self.last_date = snapshot.facts["firstDate"], snapshot.facts["lastDate"]
        self.is_private = "epsilon" in primary.facts
        self._intake = Workspace(partition, self.store, scratch)
        reader = planned.latest["primary", name, self.pool].model_copy(update={"reads": {"primary": files}})
        self._pool = Workspace(reader, self.store, scratch)
        # Neither where the manifest lies nor a topic's wording changes a score.
        decisive = settings.model_dump(mode="json", exclude={"manifest": True, "outcomes": {"__all__": {"topic"}}})
        self.folder = f"{FORECASTS}{digest_of([RECIPE, decisive, self.digest, partition.id])[:16]}/"

    @cached_property
    def files(self) -> Path:
        return self._pool.fetch("primary")

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.load(self.files)

    def snapshot(self, *names: str) -> Path:
        return self._intake.fetch("snapshot", *names)

    @contextmanager
    def patients(self) -> Iterator[Database]:
        with pooled_snapshot(self.snapshot(), self.division, self.scratch, self.excluded) as db:
            yield db

    def load(self) -> Loaded:
        from prism_jobs.forecast.original import Original  # torch takes seconds to import, and an export needs none

        return Loaded(Original(self.files, self.encoder.context), self.encoder)

    def forecaster(self) -> Forecaster:
        path = self.store.root / self.folder / CALIBRATION
        try:
            calibration = Calibration.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            raise InputError(
                f"{self.store.root} has no calibration of the present primary for {self.file} as it now is; "
                f"run `prism forecast calibrate {self.file} --out {self.store.root}`"
            ) from None
        except ValidationError:
            raise Breach(f"{path} is damaged; delete it, and calibrate again") from None
        reworded = calibration.model_copy(update={"settings": self.settings})
        return Forecaster(reworded, self.load, self.snapshot(*CODE_TABLES), self.excluded)


def _excluded(store: FolderStore, ensemble: Ensemble, register: Register | None) -> People | None:
    """Those on the list as it is now, and as the last run saw it."""
    if register is None:  # the planner refuses an Ensemble whose list no run has read
        return None
    people, consent = read_people(store, register), ensemble.spec.consent
    joined = dict.fromkeys(map(people.key, read_list(consent.location) if consent else ()), register.begun + 1)
    return people.model_copy(update={"erasures": joined | people.erasures})


def _ensemble(file: Path, settings: Settings, resources: Resources) -> Ensemble:
    names = list(resources.ensembles)
    if settings.ensemble is None and len(names) > 1:
        raise InputError(f"{file}: its manifest has several Ensembles; add `ensemble:` with one of {', '.join(names)}")
    if (ensemble := resources.ensembles.get(name := settings.ensemble or names[0])) is None:
        raise InputError(f"{file}: ensemble: {unknown('Ensemble', name, names)}; fix the name")
    if settings.pool >= ensemble.spec.pools:
        raise InputError(f"{file}: pool: the pools of Ensemble {name} are 0 to {ensemble.spec.pools - 1}; choose one")
    return ensemble
