"""The region that an Ensemble holds out of every pool."""

from prism_core.codes import listed
from prism_core.errors import InputError
from prism_jobs.claims.database import Database

REGIONS_NAMED = 60

# Someone who has ever lived there is held out, whatever other regions they have.
IN_REGION = "patient_id IN (SELECT patient_id FROM members WHERE lower(region) = lower($region) AND patient_id NOTNULL)"
_SIZES = """
SELECT min(region), count(DISTINCT patient_id) FROM members SEMI JOIN events USING (patient_id)
WHERE region NOTNULL GROUP BY lower(region) ORDER BY 1
"""


def check_region(db: Database, region: str) -> None:
    sizes = dict(db.execute(_SIZES).fetchall())
    if not sizes:
        raise InputError(
            f"the Ensemble's spec.reserveRegion is {region}, but no patient of its snapshot has a region; put a "
            "members.csv with patient_id and region beside the claims, and change claims.revision"
        )
    if region.lower() not in map(str.lower, sizes):
        shared = [name for name, people in sizes.items() if people > 1]  # one person's may be a shifted column
        raise InputError(
            f"the Ensemble's spec.reserveRegion is {region}, which is no patient's region in members.csv; "
            f"use one of those found: {listed(shared, REGIONS_NAMED) or 'none that two patients share'}"
        )
    if len(sizes) == 1:
        raise InputError(
            f"the Ensemble's spec.reserveRegion is {region}, the only region in members.csv; "
            "give the other patients theirs, or use reserveShare"
        )
