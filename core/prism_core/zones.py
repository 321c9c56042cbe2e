"""Where things live in the store. Every prefix ends in a slash, so pool 1's is no prefix of pool 10's."""

COMMON = "common/"
INTAKE = "intake/"
POOLS = "pools/"
RESULTS = "results/"
RUNS = "runs/"
SNAPSHOTS, CENSUSES, PARTITIONS = f"{INTAKE}snapshots/", f"{INTAKE}censuses/", f"{INTAKE}partitions/"
TICKETS = f"{INTAKE}runs/"
SUGGESTED = f"{INTAKE}suggested/"  # a copy of every list, named by its digest, since people take results away
EXCLUSIONS = f"{INTAKE}exclusions/"
UPLOADS = "uploads/"  # users' own files, which no step made
DECOY = "decoy/"  # what an isolation probe must be refused

ALL = (COMMON, INTAKE, POOLS, RESULTS, RUNS)
TRANSIENT = (RUNS, TICKETS)  # deleted when a run ends: together they would show who was not suggested


def pool_prefix(pool: str) -> str:
    return f"{POOLS}{pool}/"


def pool_of(key: str) -> str | None:
    """The `ENSEMBLE/PARTITION/INDEX` that a key lies in, if any."""
    return "/".join(key.split("/")[1:4]) if key.startswith(POOLS) else None


def suggested_for(condition: str) -> str:
    return f"{SUGGESTED}{condition}/"


def exclusions_of(ensemble: str) -> str:
    return f"{EXCLUSIONS}{ensemble}/"


def of_run(run: str) -> list[str]:
    return [f"{zone}{run}/" for zone in TRANSIENT]
