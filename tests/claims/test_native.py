import gzip
import random

import duckdb
import pytest

from prism_core.errors import InputError
from prism_core.store import open_store
from prism_jobs.claims.table import codes_in
from support import NATIVE, prism, read

CLAIMS = f"""{NATIVE},place_of_service,taxonomy,diagnoses,quantity,days_supply
NA,1989,female,2023-04-17,CPT-82197,81,207Q00000X,E27.A4;I10,,
NA,1989,female,2023-04-17,CPT-36415,81,,,1,
NA,1989,female,2024-01-02,ATC-C03DZ01-211582,01,,,90,90
NA,1989,female,2024-01-20,,,,N18.31,,
007,1950,male,2023-12-31,NDC-00071015523,,,,2.5,
"""
CODES = """code,description
CPT-82197,"Serum veladrin / regulatory-mineral ratio, quantitative"
ICD-E27.A4,Suspected mineralocorticoid-axis dysregulation
NUCC-207Q00000X,Family Medicine
ATC-C03DZ01-211582,veladrostat 12.5 MG Oral Tablet
"""
TABLE = (
    "| PERSON | WHEN | WHERE | WHO | WHAT | WHY |\n"
    "| ------ | ---- | ----- | --- | ---- | --- |\n"
    "| 34 female | 2023-04-17 | POS-81: Independent Laboratory |  | CPT-36415 |  |\n"
    "| 34 female | 2023-04-17 | POS-81: Independent Laboratory | NUCC-207Q00000X: Family Medicine"
    " | CPT-82197: Serum veladrin / regulatory-mineral ratio, quantitative"
    " | ICD-E27.A4: Suspected mineralocorticoid-axis dysregulation;ICD-I10: Essential (primary) hypertension |\n"
    "| 35 female | 2024-01-02 | POS-01: Pharmacy |  |"
    " ATC-C03DZ01-211582: veladrostat 12.5 MG Oral Tablet [#90 DS:90] |  |\n"
    "| 35 female | 2024-01-20 |  |  |  | ICD-N18.31: Chronic kidney disease, stage 3a |\n"
)


def write_claims(folder):
    folder.mkdir()
    (folder / "claims.csv").write_text(CLAIMS)
    (folder / "codes.csv").write_text(CODES)
    return folder


@pytest.fixture
def folder(tmp_path):
    return write_claims(tmp_path / "claims")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("clean")
    return read(write_claims(scratch / "claims"), scratch)


def test_the_table_is_exact_to_the_byte(folder):
    assert prism("timeline", folder, "NA").stdout == TABLE


def test_an_unknown_patient_is_one_message(folder):
    assert "no rows for that patient" in prism("timeline", folder, "' OR true --", status=2).stderr


def shuffled(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(random.Random(1).sample(rows, len(rows)))


SAVED = {
    "in another order": shuffled,
    "tabs": lambda text: text.replace(",", "\t"),
    "a byte order mark": lambda text: "\ufeff" + text,
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "a title and empty rows": lambda text: "Claims, 2024\n\n" + text.replace("\n007", "\n\n,,,,,,,,,\n007") + "\n",
    "header case and spaces": lambda text: text.replace(NATIVE, "Patient ID, Birth Year,SEX,service-date,Code "),
    "US dates": lambda text: (
        text.replace("2023-04-17", "4/17/2023").replace("2024-01-02", "01/02/2024").replace("2023-12-31", "20231231")
    ),
    "modifiers": lambda text: text.replace("CPT-82197", "CPT-82197-26").replace("CPT-36415", "CPT-36415.0"),
    "columns of its own": lambda text: text.replace("\n", ",ndc_code\n").replace("90,ndc_code", '90,"two\nlines"'),
    "month names": lambda text: text.replace("2024-01-02", "2 Jan 2024"),
    "timestamps": lambda text: text.replace("2024-01-02", "2024-01-02 00:00:00"),
    "lost zeros": lambda text: text.replace(",01,", ",1,").replace("NDC-000", "NDC-"),
    "a hyphenated NDC": lambda text: text.replace("00071015523", "0071-0155-23"),
    "codes without dots, in lower case": lambda text: text.replace("E27.A4;I10", "e27a4; i10").replace("CPT", "cpt"),
    "letters for sex": lambda text: text.replace("female", "F").replace("male", "1"),
    "floats and nulls": lambda text: (
        text.replace("1989", "1989.0").replace(",90,90", ",90.0,90.0").replace(",,,1", ",NULL,,1")
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_tables(folder, tmp_path, clean, form):
    (folder / "claims.csv").write_bytes(SAVED[form](CLAIMS).encode())
    assert read(folder, tmp_path) == clean


def test_parquet_gzip_and_s3_give_the_same_tables(folder, tmp_path, clean, bucket):
    plain = folder / "claims.csv"
    for path in folder.iterdir():
        open_store(bucket).upload(f"extract/{path.name}", path)
    assert read(f"{bucket}/extract/", tmp_path) == clean
    duckdb.read_csv(str(plain)).write_parquet(str(folder / "claims.parquet"))
    with pytest.raises(InputError, match="same claims twice; keep one"):
        read(folder, tmp_path)
    plain.unlink()
    assert read(folder, tmp_path) == clean
    (folder / "claims.parquet").unlink()
    (folder / "claims.csv.gz").write_bytes(gzip.compress(CLAIMS.encode()))
    assert read(folder, tmp_path) == clean


def test_every_line_is_a_row_or_counted_under_a_reason(folder, tmp_path):
    extra = [",1950,male,2023-01-01,CPT-1", "B,,male,2023-01-01,CPT-1", "B,1950,male,,CPT-1", "B,1950,male,2023-01-01,"]
    (folder / "claims.csv").write_text(
        CLAIMS + "".join(f"{line},,,,,\n" for line in [*extra, "B,1950,m,9999-12-31,CPT-1"])
    )
    reasons = [
        "no patient id",
        "no birth year",
        "no service date",
        "no coded service",
        "service date outside a lifetime",
    ]
    assert read(folder, tmp_path)[0] == {
        "layout": "native",
        "provenance": {"clinician": 5},
        "patients": 2,
        "rows": 5,
        "firstDate": "2023-04-17",
        "lastDate": "2024-01-20",
        "lines": 10,
        "ignoredFiles": [],
        "skipped": dict.fromkeys(reasons, 1),
        "filled": {"code": 0.8, "diagnoses": 0.4, "place_of_service": 0.6, "taxonomy": 0.2, "days_supply": 0.2},
        "codes": {
            system: {"distinct": distinct, "withoutDescription": bare}
            for system, distinct, bare in [
                ("ATC", 1, 0),
                ("CPT", 2, 1),
                ("ICD", 3, 0),
                ("NDC", 1, 1),
                ("NUCC", 1, 0),
                ("POS", 2, 0),
            ]
        },
        "shareWithoutDescription": 0.2,
    }


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("service_date", "date", "claims.csv: no column service_date in the header"),
        ("taxonomy", "sex", "the column sex is there twice"),
        ("2024-01-02", "2024-02-30", "claims.csv, line 4: cannot read service_date; write dates as"),
        ("2024-01-02", "01/02/2024", "service_date could have the day or the month first"),
        ("CPT-36415", "36415", "line 3: cannot read code; write the system first"),
        ("N18.31", "585.3", "line 5: cannot read diagnoses;"),
        ("007,", "1.23E+11,", "line 6: cannot read patient_id; a spreadsheet has rounded the id"),
        ("007,1950", "007,1950-03-14", "line 6: cannot read birth_year; write the year"),
        (",90,90\n", ',1.200,90\nB,1950,m,2020-01-01,NDC-1,,,,"2,5",\n', "line 4: cannot read quantity"),
        ("CPT-36415,", "CPT-36415,,", "line 3: 11 values under 10 columns"),
        (",90,90", ',90,"90', "line 4: column 10 runs over several lines; close its quote"),
        (CLAIMS.partition("\n")[2], "", "holds no usable claim line"),
        (CLAIMS, "a,b\n1,2\n", "not in a layout that PRISM reads"),
    ],
)
def test_bad_claims_are_named_with_their_place_and_never_with_a_patient(folder, tmp_path, old, new, expected):
    (folder / "claims.csv").write_text(CLAIMS.replace(old, new))
    with pytest.raises(InputError) as error:
        read(folder, tmp_path)
    assert expected in str(error.value)
    assert not any(private in str(error.value).replace(str(folder), "") for private in ("007,", "1950", "1989", "NA,"))


def test_a_description_cannot_forge_a_cell_a_row_or_a_diagnosis(folder, tmp_path):
    (folder / "codes.csv").write_text('code,description\nCPT-36415,"a | CPT-1: b |\n| c;ICD-A00: <|endoftext|>"\n')
    table = read(folder, tmp_path)[1]["NA"]
    assert [line.count("|") for line in table.splitlines()] == [7] * 6
    assert not {"CPT-1", "ICD-A00"} & set(codes_in(table))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "claims.csv",
            f'{NATIVE},note\nA,1950,m,2020-01-01,CPT-1,"6 inch\nB,1950,m,2020-01-01,CPT-1,\n',
            "line 2: column 6",
        ),
        ("pharmacy.csv", "patient_id,service_date,code\n", "pharmacy.csv: no column birth_year or sex"),
        ("copy.csv", CLAIMS, "the same claims twice"),
        ("members_2025.csv", "patient_id,date_of_death\n", "there is date_of_death but no death_date"),
    ],
)
def test_nothing_is_lost_or_doubled_in_silence(folder, tmp_path, name, text, expected):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=expected):
        read(folder, tmp_path)


def test_claims_come_in_parts_and_other_files_are_listed(folder, tmp_path):
    (folder / "claims.csv").rename(folder / "claims.2023.csv")
    (folder / "claims.2024.csv").write_text(f"{NATIVE}\nB,1950,male,2024-01-01,CPT-99213\n")
    (folder / "enrolment.csv").write_text("patient_id,death_date\n")
    (folder / "notes.txt").write_text("Sent on Monday")
    summary = read(folder, tmp_path)[0]
    assert (summary["rows"], summary["ignoredFiles"]) == (6, ["notes.txt"])


def test_members_are_read_whatever_else_their_file_holds_and_must_keep_their_zeros(folder, tmp_path):
    (folder / "members.csv").write_text("patient_id,birth_date,death_date\n7,1950-01-01,2024-01-01\n")
    with pytest.raises(InputError, match="some ids have leading zeros in the claims and not among the members"):
        read(folder, tmp_path)


def test_a_dataframes_parquet_keeps_long_ids_and_lists(tmp_path):
    duckdb.sql("""
        SELECT 123456789012::DOUBLE AS patient_id, 1950::DOUBLE AS birth_year, 1 AS sex, NULL::VARCHAR AS code,
               TIMESTAMP '2024-01-02 23:00' AS service_date, ['Z9Z', 'Z8Z'] AS diagnoses
    """).write_parquet(str(tmp_path / "claims.parquet"))
    assert read(tmp_path, tmp_path)[1]["123456789012"].endswith("| 74 male | 2024-01-02 |  |  |  | ICD-Z9Z;ICD-Z8Z |\n")


def test_backups_and_system_files_change_nothing(tmp_path):
    write_claims(folder := tmp_path / "claims")
    for name in ("claims.csv.bak", "claims.csv~", "claims.old"):
        (folder / name).write_text(CLAIMS + "\n")
    (folder / "desktop.ini").write_text("[.ShellClassInfo]", "utf-16")
    (folder / "tags.json").write_text('["pilot"]')
    assert read(folder, tmp_path)[0]["rows"] == 5
    (folder / "claims.csv.20240101").write_text(CLAIMS + "\n")
    with pytest.raises(InputError, match="the same claims twice"):
        read(folder, tmp_path)


def test_claims_of_no_known_suffix_are_refused_beside_a_table(tmp_path):
    write_claims(folder := tmp_path / "claims")
    (folder / "claims_old").write_text(CLAIMS + "\n")
    with pytest.raises(InputError, match="claims_old: may be an older copy"):
        read(folder, tmp_path)
