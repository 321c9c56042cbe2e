"""Who in a set of claims is still a member."""

from prism_jobs.claims.database import Database, first
from prism_jobs.claims.timelines import END_QUANTILE

DEPARTED = "no longer a member"
PRESENT = "pool = ? AND patient_id IN (SELECT patient_id FROM standing WHERE reason ISNULL)"

# Enrolment decides where the source has it. Otherwise a member is someone with a claim in the last year.
_STANDING = f"""
CREATE TABLE standing AS
SELECT patient_id, route_to,
       CASE WHEN dead THEN 'died'
            WHEN NOT coalesce(covered, last_claim >= $last - 365) THEN '{DEPARTED}' END AS reason
FROM (SELECT patient_id, max(service_date) AS last_claim FROM events GROUP BY patient_id)
LEFT JOIN (
    SELECT patient_id, bool_or(died OR death_date NOTNULL) AS dead,
           bool_or(coalesce(coverage_end >= $last, true))
               FILTER (coalesce(coverage_start, coverage_end) NOTNULL) AS covered,
           last(route_to ORDER BY coverage_end NULLS LAST, route_to) FILTER (route_to NOTNULL) AS route_to
    FROM members GROUP BY patient_id) USING (patient_id)
"""


def judge_standing(db: Database) -> None:
    """Make `standing`, whose `reason` says why someone is not a member."""
    db.execute(_STANDING, {"last": first(db, f"SELECT quantile_disc(service_date, {END_QUANTILE}) FROM events")[0]})
