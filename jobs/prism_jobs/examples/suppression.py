"""Whether a Condition needs a code that the Ensemble's privacy settings keep from its models."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from prism_core.codes import listed, parts, patterns_for
from prism_core.resources.condition import Definition
from prism_core.resources.privacy import Privacy
from prism_jobs.claims.database import Database
from prism_jobs.claims.public_cells import public_cells
from prism_jobs.model.rare_codes import is_kept

_PATIENTS_BY_GROUP = """
SELECT pool, grouped, count(DISTINCT patient_id)
FROM (SELECT patient_id, unnest(list_prepend(code, string_split(diagnoses, ';'))) AS named FROM events)
JOIN (SELECT unnest(?::VARCHAR[]) AS named, unnest(?::VARCHAR[]) AS grouped) USING (named)
JOIN patients USING (patient_id)
WHERE pool NOTNULL AND NOT in_gate
GROUP BY ALL
"""


def suppressed_need(db: Database, snapshot: Path, definition: Definition, params: dict[str, Any]) -> str | None:
    """An adapter learns to write a test and an early treatment. With differential privacy, only the test."""
    privacy, fix = Privacy(**params["privacy"]), "list it in the Ensemble's privacy.keep"
    if privacy.differential:
        public = public_cells(db, snapshot, params["publicCodes"]).keys() | privacy.keep
        if not any(public.issuperset(parts(test)) for test in definition.test):
            return f"the test ({listed(definition.test)}) is in no public code table; {fix}"
        return None
    needs = {"test": list(map(parts, definition.test)), "early": [[code] for code in definition.early]}
    wanted = {*definition.test_codes, *definition.early}
    names = {code: patterns_for([code, *also]) for code, also in db.execute("SELECT code, also FROM codes").fetchall()}
    # Generalised codes count together under the code that a Condition names. Otherwise each needs a token of its own.
    pairs = {
        (code, group)
        for code, own in names.items()
        for name in own & wanted
        for group in {code, name if privacy.generalise and name in patterns_for([code]) else code}
    }
    seen, shown = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
    columns = [[code for code, _ in pairs], [group for _, group in pairs]]
    for pool, group, patients in db.execute(_PATIENTS_BY_GROUP, columns).fetchall():
        seen[pool] |= (own := names.get(group, {group}))
        if patients >= privacy.min_patients or is_kept(group, privacy.keep):
            shown[pool] |= own
    for pool in sorted(seen):
        for name, ways in needs.items():
            present = [way for way in ways if seen[pool].issuperset(way)]
            if present and not any(map(shown[pool].issuperset, present)):
                rare = sorted({code for way in present for code in way} - shown[pool])
                return (
                    f"spec.{name} needs {listed(rare)}, which fewer than {privacy.min_patients} training patients of "
                    f"pool {pool} have, so it is suppressed; {fix}, lower privacy.minPatients, or use fewer pools"
                )
    return None
