"""Whether a Condition's codes can be seen in a set of claims at all."""

from prism_core.codes import patterns_for
from prism_core.resources.condition import Definition
from prism_jobs.claims.database import Database, first

SUBSTANCE = len("ATC-C03DA01")  # a shorter ATC code is a class of several substances


def absent_codes(db: Database, definition: Definition) -> list[str]:
    present = db.execute("""
        SELECT DISTINCT unnest([code, place_of_service, taxonomy] || coalesce(string_split(diagnoses, ';'), []))
        FROM (SELECT DISTINCT code, place_of_service, taxonomy, diagnoses FROM events)""").fetchall()
    return sorted(set(definition.named_codes) - patterns_for(code for (code,) in present if code))


def unmapped_drugs(db: Database, definition: Definition, tolerated: float) -> str | None:
    """Why treated people would be taken for controls, if they would.

    A bare NDC may belong to any class. A single substance that does occur shows that the source maps it.
    """
    unmapped, drugs = first(
        db,
        "SELECT count(*) FILTER (code LIKE 'NDC-%'), count(*) FROM events WHERE code[:4] IN ('NDC-', 'ATC-')",
    )
    named = [code for code in definition.named_codes if code.startswith("ATC-")]
    if not named or unmapped <= tolerated * drugs:
        return None
    absent = absent_codes(db, definition)
    unseen = [code for code in named if len(code) < SUBSTANCE or code in absent]
    if not unseen:
        return None
    return (
        f"the Condition names the drug class {unseen[0]}, but {unmapped:,} of {drugs:,} drug rows are NDCs with "
        "no class, so treated people would be taken for untreated. Write drugs in the claims as "
        "ATC-{atc}-{rxcui}, or list NDC- codes in the Condition"
    )
