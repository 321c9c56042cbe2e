"""A calibrated model, from a run's folder or from an export, and how it reads claims that it has not met."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import NamedTuple

from prism_core.consent.register import People
from prism_core.errors import InputError
from prism_core.resources.mapping import ColumnMapping
from prism_jobs.claims.admission import admit
from prism_jobs.claims.code_tables import CODE_SETS
from prism_jobs.claims.database import Database
from prism_jobs.claims.intake import read_claims
from prism_jobs.claims.timelines import assign_pools
from prism_jobs.examples.drawing import HORIZON
from prism_jobs.forecast.calibration import Calibration
from prism_jobs.forecast.sampling import Loaded

CODES = "codes.parquet"
CODE_TABLES = (CODES, CODE_SETS)


class Records(NamedTuple):
    location: str
    mapping: ColumnMapping | None = None


class Forecaster(NamedTuple):
    calibration: Calibration
    load: Callable[[], Loaded]
    code_tables: Path
    excluded: People | None = None

    def read(self, db: Database, records: Records, scratch: Path) -> int:
        """With the codes' text and the provenances that the primary trained on. Returns how many people there are."""
        summary = read_claims(db, records.location, scratch, self.code_tables, records.mapping)
        admit(db, {"provenance": self.calibration.provenance}, self.excluded)
        assign_pools(db, pools=1, gate_share=0)
        return summary["patients"]

    def check_day(self, day: date) -> None:
        if self.calibration.first_date - day > HORIZON:  # its futures would leap to known years, past every horizon
            raise InputError(
                f"{day} is over five years before the primary's claims begin, and it knows no such dates; "
                "check the date, or retrain"
            )
        if day - self.calibration.last_date > HORIZON:
            raise InputError(
                f"{day} is over five years after the primary's claims end, and it knows no such dates; "
                "check the date, or retrain"
            )
