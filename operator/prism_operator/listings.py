"""The operator's view of the exclusion lists. It reads them itself, so that no Job stands between a list and a run."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from pydantic import ValidationError

from prism_core.consent.register import Register, read_register, refresh
from prism_core.errors import Breach, InputError
from prism_core.resources.ensemble import NOT_S3, Ensemble
from prism_core.store import Store
from prism_operator.kube import Obj, as_written, is_deleting
from prism_operator.policy import refuse_source
from prism_operator.settings import StoreSettings


class Listing(NamedTuple):
    register: Register | None = None
    problem: str | None = None
    """Why the list could not be read just now."""


class Listings:
    def __init__(self, store: Store, settings: StoreSettings) -> None:
        self._store, self._settings = store, settings
        self._known: dict[tuple[str, int], Listing] = {}

    def forget(self) -> None:
        self._known = {}

    def forget_problems(self) -> None:
        self._known = {mark: listing for mark, listing in self._known.items() if not listing.problem}

    def of(self, ensembles: Iterable[Obj], now: datetime) -> dict[str, Listing]:
        """By name. Raises Fault if the store does not answer."""
        found = {}
        for obj in ensembles:
            if (mark := (obj["metadata"]["uid"], obj["metadata"]["generation"])) not in self._known:
                self._known[mark] = self._read(obj, now.replace(microsecond=0))
            found[obj["metadata"]["name"]] = self._known[mark]
        return found

    def _read(self, obj: Obj, now: datetime) -> Listing:
        register = None
        try:
            register = read_register(self._store, obj["metadata"]["name"])
            ensemble = Ensemble.model_validate(as_written(obj))
            if consent := ensemble.spec.consent:
                on_s3 = consent.exclusions.startswith("s3://")
                if refusal := refuse_source(consent.exclusions, self._settings) if on_s3 else NOT_S3:
                    raise InputError(f"spec.consent.exclusions: {refusal}")
            return Listing(register if is_deleting(obj) else refresh(self._store, ensemble, now))
        except ValidationError:  # its reconciler says what is wrong
            return Listing(register)
        except (InputError, Breach) as error:
            return Listing(register, str(error))
