"""Loading files into typed tables. A value that cannot be read stops the load and says where it is."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from prism_core.errors import InputError
from prism_jobs.claims.database import Database, first
from prism_jobs.claims.files import File, read_batches


class Type(NamedTuple):
    """How to parse a column. `sql` gives NULL for a value that is wrong."""

    sql: str
    fix: str
    private: bool = False
    """Such a value is never quoted in a message."""


TEXT = Type("value", "", private=True)
ID = Type(
    "identifier(value)",
    "a spreadsheet has rounded the id to a number; export this column as text",
    private=True,
)
DATE = Type("calendar_day(value, getvariable('slashed'))", "write dates as YYYY-MM-DD")
PRIVATE_DATE = DATE._replace(private=True)
BIRTH_YEAR = Type("birth_year(value)", "write the year with four digits", private=True)
SEX = Type("sex(value)", "write female, male or unknown")
AMOUNT = Type("CASE WHEN ',' NOT IN value THEN amount(value) END", "write a plain number, as in 1200.5")
CODE = Type("prefixed(value)", "write the system first, as in CPT-99213 or NDC-00071015523")
NDC = Type("ndc(identifier(value))", "write the NDC as text, with all its digits")
PLACE = Type("place(value)", "write a two-digit place of service")
PROSE = Type("coalesce(inert(value), '')", "")

# What databases and dataframes write for a missing value. An id is exempt: a patient may well be NA.
_MISSING = "('null', '\\n', 'na', 'n/a', 'nan', 'none')"


def load(
    db: Database,
    table: str,
    files: Iterable[File],
    columns: Mapping[str, Type],
    required: Collection[str] = (),
) -> None:
    """Make `table` from the rows of all `files`. A column that a file lacks is NULL."""
    db.execute("SET VARIABLE slashed = '%m/%d/%Y'")
    empty = ", ".join(f"{kind.sql} AS {name}" for name, kind in columns.items())
    db.execute(f"CREATE TABLE {table} AS SELECT {empty} FROM (SELECT ''::VARCHAR AS value) LIMIT 0")
    for file in files:
        if missing := [name for name in required if name not in file.columns]:
            raise InputError(
                f"{file.name}: no column {' or '.join(missing)} in the header; it needs {', '.join(required)}"
            )
        present = {name: kind for name, kind in columns.items() if name in file.columns}
        _load_text(db, file, present)
        for name, kind in present.items():
            _parse(db, file, name, kind)
        values = ", ".join(f"parsed_{name}.parsed AS {name}" for name in present)
        joins = " ".join(f"LEFT JOIN parsed_{name} ON raw.{name} = parsed_{name}.written" for name in present)
        filled = ", ".join(f"raw.{name}" for name in present)
        db.execute(f"INSERT INTO {table} BY NAME SELECT {values} FROM raw {joins} WHERE coalesce({filled}) NOTNULL")
        db.execute("DROP TABLE raw;" + "".join(f"DROP TABLE parsed_{name};" for name in present))


def _load_text(db: Database, file: File, columns: Mapping[str, Type]) -> None:
    db.execute(f"CREATE TABLE raw ({', '.join(f'{name} VARCHAR' for name in columns)})")
    for batch in read_batches(file, list(columns)):
        db.register("batch", batch)
        db.execute("INSERT INTO raw SELECT nullif(COLUMNS(*)::VARCHAR, '') FROM batch")
        db.unregister("batch")


def _parse(db: Database, file: File, name: str, kind: Type) -> None:
    """Parse each distinct value once: claims repeat a few thousand values millions of times."""
    missing = "false" if kind is ID else f"lower(clean) IN {_MISSING}"
    db.execute(f"""
        CREATE OR REPLACE TABLE distinct_values AS
        SELECT written, CASE WHEN NOT {missing} THEN nullif(clean, '') END AS value
        FROM (SELECT written, trim(written, ' ' || chr(9) || chr(160)) AS clean
              FROM (SELECT DISTINCT {name} AS written FROM raw))""")
    if kind.sql == DATE.sql:
        db.execute("SET VARIABLE slashed = ?", [_slashed_format(db, file, name)])
    db.execute(f"""
        CREATE TABLE parsed_{name} AS
        SELECT written, {kind.sql} AS parsed
        FROM distinct_values WHERE value NOTNULL""")
    wrong = f"(SELECT written FROM parsed_{name} WHERE parsed ISNULL)"
    if first(db, f"SELECT count(*) FROM {wrong}")[0]:
        index, value = first(db, f"SELECT min(rowid), arg_min({name}, rowid) FROM raw WHERE {name} IN {wrong}")
        shown = "" if kind.private else f" {value[:40]!r}"
        raise InputError(f"{file.place(index)}: cannot read {name}{shown}; {kind.fix}")


def _slashed_format(db: Database, file: File, name: str) -> str:
    """Whether 03/04/2024 has the month or the day first, if the column's other values settle it."""
    month_first, day_first, either = first(
        db,
        r"""SELECT bool_or(b > 12), bool_or(a > 12), bool_or(a <> b)
            FROM (SELECT regexp_extract(value, '^(\d\d?)[-/.](\d\d?)[-/.]\d{4}', ['a', 'b']) AS parts,
                         try_cast(parts['a'] AS INTEGER) AS a, try_cast(parts['b'] AS INTEGER) AS b
                  FROM distinct_values)""",
    )
    if either and not (month_first or day_first):
        raise InputError(f"{file.name}: {name} could have the day or the month first; write dates as YYYY-MM-DD")
    return "%d/%m/%Y" if day_first and not month_first else "%m/%d/%Y"


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]
