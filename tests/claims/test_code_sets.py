"""Code text and mappings. Licensed sets are stood in for by invented text, in their publishers' layouts."""

import re

import pytest

from prism_core.errors import InputError
from prism_core.resources.condition import Definition
from prism_core.resources.loading import load
from prism_jobs.claims.database import connect
from prism_jobs.claims.intake import read_claims, save_snapshot
from prism_jobs.claims.table import codes_in
from prism_jobs.examples.coverage import absent_codes, missed_codes, planted_codes, unmapped_drugs
from prism_jobs.report.cells import as_text
from prism_jobs.report.page import write_report
from support import NATIVE, ROOT, Project, prism, read, resource, write_manifest

PILL, SAME_PILL, COMBINED, STRIP, UNKNOWN = (f"NDC-0000000000{digit}" for digit in range(1, 6))
HOSTILE = '"a / <b>[red] | CPT-1: b |;ICD-A00: \x1b[2J\u202e<|endoftext|>\u2028;'
NOTICE = "CPT is a trademark of the American Medical Association.\n" + "Terms, and more terms.\n" * 30 + "\n"


def tabbed(header, *rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in (header.split(), *rows))


def athena(name="pill 25 MG"):
    concepts = [
        *((place, f"package {place}", "NDC", ndc[4:]) for place, ndc in enumerate((PILL, SAME_PILL, COMBINED, STRIP))),
        (10, name, "RxNorm", "111"),
        (11, "pill / other pill", "RxNorm", "222"),
        (12, "test strip", "RxNorm", "333"),
        (20, "pills", "ATC", "C03"),
        (21, "pill", "ATC", "C03DA01"),
        (22, "other pill", "ATC", "C03AA03"),
        (30, '"Quick" visit', "CPT4", "99213"),
        (31, "not a visit", "SNOMED", "99213"),
    ]
    maps = [(0, 10, "Maps to", ""), (0, 11, "Maps to", "D"), (1, 10, "Maps to", ""), (1, 11, "Has ingredient", "")]
    return {
        "CONCEPT.csv": tabbed("concept_id concept_name vocabulary_id concept_code", *concepts),
        "CONCEPT_RELATIONSHIP.csv": tabbed(
            "concept_id_1 concept_id_2 relationship_id invalid_reason",
            *maps,
            (2, 11, "Maps to", ""),
            (3, 12, "Maps to", ""),
        ),
        "CONCEPT_ANCESTOR.csv": tabbed(
            "ancestor_concept_id descendant_concept_id", (20, 10), (21, 10), (20, 11), (21, 11), (22, 11), (20, 21)
        ),
    }


def write(folder, codes, files=()):
    """One patient, with a day for each code. A pair is a code and its diagnoses."""
    rows = [code if isinstance(code, tuple) else (code, "") for code in codes]
    claims = "".join(f"A,1950,male,{2000 + day}-01-01,{code},{why}\n" for day, (code, why) in enumerate(rows))
    folder.mkdir(exist_ok=True)
    for name, text in {"claims.csv": f"{NATIVE},diagnoses\n{claims}", **dict(files)}.items():
        (folder / name).write_bytes(text.encode())
    return folder


def cells(folder, column=5):
    summary, tables = read(folder, folder)
    assert not summary["ignoredFiles"]
    return [line.split("|")[column].strip() for line in tables["A"].splitlines()[2:]]


def listings(text):
    """A file in each publisher's layout, under a name that says nothing, with the code that it describes."""
    quoted = '"' + text.replace('"', '""') + '"'
    return {
        "NUCC-207RN0300X": f"Code,Grouping,Classification,Specialization\n207RN0300X,Doctors,{quoted},\n",
        "POS-09": f"\ufeffplace_of_service_code,place_of_service_description\n9,{quoted}\n",
        "HCPCS-J0001": f"hcpcs,seqnum,recid,long_description\nA1,0010,7,modifier\nJ0001,0010,3,{quoted}\n",
        "HCPCS-J0002": f"Title\nHCPC,SEQNUM,RECID,LONG DESCRIPTION\nJ0002,0010,3,{quoted}\n",
        "HCPCS-J0003": f"   A1001007{'modifier':80}short\r\nJ0003001003{text:80}short\r\n",
        "ICD-E66.811": f"00001 A00     0 {'short':60} long\n00002 E66811  1 {'short':60} {text}\n",
        "PCS-B000ZZZ": f"00001 001     0 {'short':60} long\n00002 B000ZZZ 1 {'short':60} {text}\n",
        "ICD-E66.812": f"A000    first\nE66812  {text}\n",
        "PCS-B001ZZZ": f"0016070 first\nB001ZZZ {text}\n",
        "CPT-00100": f"{NOTICE}00100 {text}\n",
        "CPT-0001T": f"{NOTICE}Concept Id\tCPT Code\tLong\tMedium\n1000001\t0001T\t{text}\tMEDIUM\n",
        "CPT-00102": f"Concept Id,CPT Code,Consumer Friendly Descriptor\n1000002,102,{quoted}\n",
        "ATC-N02BE01-9": f"ATC code;ATC level name;DDD\nN02;class;\nN02BE01;{quoted};3\nN02BE01;{quoted};2\n",
        "CPT-00104": f"code,description\nCPT-00104,{quoted}\n",
    }


def test_each_publishers_layout_gives_text_and_nothing_but_text(tmp_path):
    sets = listings(HOSTILE)
    files = {f"{place}.txt": content for place, content in enumerate(sets.values())} | athena(HOSTILE)
    shown = cells(write(tmp_path, [*sets, PILL], files))
    codes = [*sets, "ATC-C03DA01-111"]
    assert [codes_in(f"| {cell} |") for cell in shown] == [[code] for code in codes]
    text = '"a / <b>[red] / CPT-1: b /; ICD-A00: [2J </endoftext/> ;'
    assert shown == [f"{code}: {text}" for code in codes]


def test_the_public_samples_of_code_sets_are_read(samples, tmp_path):
    files = {path.name: path.read_text() for path in (samples / "codesets").iterdir()}
    *providers, drug, continued = cells(
        write(tmp_path, ["NUCC-207Q00000X", "NUCC-207RN0300X", "HCPCS-J1100", "HCPCS-G0503"], files)
    )
    assert providers == ["NUCC-207Q00000X: Family Medicine", "NUCC-207RN0300X: Internal Medicine, Nephrology"]
    assert drug == "HCPCS-J1100: Injection, dexamethasone sodium phosphate, 1 mg"
    assert re.fullmatch("HCPCS-G0503: Subsequent .* from active treatment", continued)


def test_athena_maps_what_it_can_and_drops_nothing(tmp_path):
    files = athena() | {"codes.csv": "code,description\nATC-C03AA03-222,our own name\n"}
    assert cells(write(tmp_path / "claims [1]", [PILL, SAME_PILL, COMBINED, STRIP, UNKNOWN, "CPT-99213"], files)) == [
        "ATC-C03DA01-111: pill 25 MG",
        "ATC-C03DA01-111: pill 25 MG",
        "ATC-C03AA03-222: our own name",
        f"{STRIP}: package 3",
        UNKNOWN,
        'CPT-99213: "Quick" visit',
    ]


def test_icd_9_is_mapped_only_where_the_gems_give_one_answer(tmp_path):
    gems = "0001  6A750Z4 10000\n0009  6A750Z6 10000\n0009  6A750Z7 10000\n0016  NoPCS   11000\n0050  0JH607Z 10111\n"
    rows = [
        ("PCS9-00.01", "ICD9-585.3;ICD9-401.1;ICD9-255.0;ICD9-401.9"),
        ("PCS9-00.29", "ICD9-002.9"),
        *(f"PCS9-{code}" for code in ("00.09", "00.16", "00.50")),
    ]
    table = read(write(tmp_path, rows, {"gems.txt": gems}), tmp_path)[1]["A"]
    assert [" ".join(codes_in(line)) for line in table.splitlines()[2:]] == [
        "PCS-6A750Z4 ICD-N18.3 ICD-I10 ICD9-255.0",
        "PCS9-00.29 ICD-A01.4",
        "PCS9-00.09",
        "PCS9-00.16",
        "PCS9-00.50",
    ]
    assert "ICD-N18.3: Chronic kidney disease, stage 3 (moderate)" in table, "a retired code has its text"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            athena() | {"CONCEPT_ANCESTOR.csv": athena()["CONCEPT_ANCESTOR.csv"] + "20"},
            "ANCESTOR.csv, line 8: cut short",
        ),
        ({"a.csv": athena()["CONCEPT_ANCESTOR.csv"]}, "put Athena's CONCEPT.csv beside it"),
        ({"a.csv": re.sub("([^\t\n]+)", r'"\1"', athena()["CONCEPT.csv"].replace('"', ""))}, "cut short or changed"),
        ({"a.txt": "A000    first\nA001\n"}, "a.txt, line 2: not in the layout of the lines above"),
    ],
)
def test_a_damaged_code_set_is_refused(tmp_path, files, expected):
    with pytest.raises(InputError, match=expected):
        read(write(tmp_path, [PILL], files), tmp_path)


def read_as_snapshot(tmp_path, trained, members, first_recipe=False):
    with connect(tmp_path) as db:
        read_claims(db, str(trained), tmp_path)
        save_snapshot(db, tmp_path)
        if first_recipe:
            (tmp_path / "code_sets.parquet").unlink()
            db.sql("SELECT 'ICD9-401.9' AS code, 'as it was' AS description").write_parquet(
                str(tmp_path / "codes.parquet")
            )
    with connect(tmp_path) as db:
        read_claims(db, str(members), tmp_path, tmp_path)
        return dict(db.execute("SELECT code, description FROM events JOIN codes USING (code)").fetchall())


def test_members_are_read_with_the_snapshots_code_sets_before_their_own(tmp_path):
    newer = {
        "CONCEPT.csv": tabbed(
            "concept_id concept_name vocabulary_id concept_code",
            (1, "", "NDC", UNKNOWN[4:]),
            (2, "", "NDC", "00000000006"),
            (3, "renamed", "RxNorm", "111"),
            (4, "", "ATC", "A01AA01"),
            (5, "described since", "CPT4", "99214"),
            (6, "new", "CPT4", "99215"),
        ),
        "maps.csv": tabbed(
            "concept_id_1 concept_id_2 relationship_id invalid_reason", (1, 3, "Maps to", ""), (2, 3, "Maps to", "")
        ),
        "classes.csv": tabbed("ancestor_concept_id descendant_concept_id", (4, 3)),
    }
    trained = write(tmp_path / "trained", [UNKNOWN, "CPT-99214", "ATC-B01AA01-7"], athena())
    codes = [COMBINED, UNKNOWN, "NDC-00000000006", "CPT-99214", "CPT-99215", "ATC-N01AA01-7"]
    members = write(tmp_path / "members", codes, newer)
    assert read_as_snapshot(tmp_path, trained, members) == {
        "ATC-C03AA03-222": "pill / other pill",
        "ATC-C03DA01-111": "pill 25 MG",
        "ATC-B01AA01-7": None,
        UNKNOWN: None,
        "CPT-99214": None,
        "CPT-99215": "new",
    }


def test_a_system_that_the_snapshot_never_mapped_is_not_mapped_for_members(tmp_path):
    members = write(tmp_path / "members", ["ICD9-401.9", "ICD9-585.3"])
    shown = read_as_snapshot(tmp_path, members, members, first_recipe=True)
    assert shown == {"ICD9-401.9": "as it was", "ICD9-585.3": "Chronic kidney disease, Stage III (moderate)"}


def test_a_condition_matches_what_it_names_or_is_told_what_to_add(tmp_path):
    marks = "patient_id,service_date,code,mark\nA,2004-01-01,ATC-C03DZ01-1,EARLY\n"
    rows = [PILL, COMBINED, UNKNOWN, ("CPT-1", "ICD9-585.3"), "ATC-C03DZ01-1"]
    with connect(tmp_path) as db:
        read_claims(db, str(write(tmp_path, rows, athena() | {"marks.csv": marks})), tmp_path)

        def naming(**codes):
            return Definition(**{"test": ["CPT-1"], "early": ["CPT-2"]} | codes)

        assert "add ATC-C03DA01-111 to spec.early" in missed_codes(db, naming(early=[PILL]))
        assert "add ICD-N18.3 to spec.exclude" in missed_codes(db, naming(exclude=["ICD9-585"]))
        assert "add ATC-C03AA03-222 to spec.test" in missed_codes(db, naming(test=["ATC-C03DA01"]))
        mended = naming(early=[COMBINED, "ATC-C03DA01-222"], late=["ICD9-585", "ICD-N18"], exclude=["CPT-3"])
        assert (missed_codes(db, mended), absent_codes(db, mended)) == (None, ["CPT-3"])

        planted = planted_codes(db)
        assert "1 of 4 drug rows have no class" in unmapped_drugs(db, naming(early=["ATC-C03DA01"]), 0.05, planted)
        assert not unmapped_drugs(db, naming(early=["ATC-C03DA01"]), 0.25, planted)
        assert not unmapped_drugs(db, naming(early=["ATC-C03DZ01"]), 0.05, planted)


def test_a_drug_matches_on_a_class_that_its_row_does_not_show_in_every_step(tmp_path):
    def claims(folder, stories):
        folder.mkdir()
        rows = (
            f"{name},1950,male,{2010 + year}-01-01,{code}\n"
            for name, story in stories.items()
            for year, code in enumerate(["CPT-99213"] * 8 + story)
        )
        (folder / "claims.csv").write_text(f"{NATIVE}\n{''.join(rows)}")

    stories = {f"good{n}": ["CPT-1", COMBINED] for n in range(30)} | {
        f"nope{n}": ["CPT-1", *["CPT-2"] * 3] for n in range(30)
    }
    claims(tmp_path / "claims", stories)
    claims(tmp_path / "members", {"good0": [COMBINED], "new": ["CPT-2"]})
    for name, text in athena().items():
        (tmp_path / "claims" / name).write_text(text)
    gate = {"minCases": 1, "minControls": 1}
    write_manifest(
        tmp_path / "prism.yaml",
        resource("Ensemble", "main", pools=3, gateShare=0.5, claims={"uri": "claims"}),
        resource("Condition", "c", ensemble="main", test=["CPT-1"], early=["ATC-C03DA01"], gate=gate),
        resource("ScreeningRun", "members", condition="c", mode="Screen", claims={"uri": "members"}, minAgreement=1),
    )
    project = Project(tmp_path)
    plan = project.advance(lambda step: step.kind != "primary")
    assert plan.result_of("census", "c").facts["tested"] == {"GOOD": 30, "NOPE": 30}
    assert sum(made.facts["GOOD"] for _, made in plan.results("examples")) == 30
    cohort = plan.result_of("cohort", "members").facts
    assert (cohort["knownFromSnapshot"], cohort["leftOut"]) == (1, {"tested, treated or otherwise excluded": 1})
    assert "3 disjoint pools" in prism("audit", project.out).stdout


def test_no_id_or_route_starts_a_formula_or_another_row():
    assert list(map(as_text, [" =1+1", "\n=1+1", "a\r=1+1"])) == ["' =1+1", "' =1+1", "a =1+1"]


def test_the_report_counts_known_members_and_shows_markup_as_text(tmp_path):
    claims = {"patients": 9, "rows": 1, "firstDate": "", "lastDate": "", "digest": "", "skipped": {"<img>": 1}}
    results = {"run": "r", "mode": "Screen", "condition": "c", "test": ["CPT-1"], "minAgreement": 1, "partition": ""}
    results |= {"pools": 3, "missingPools": [], "suggested": 0, "screened": 9, "levels": [], "leftOut": {}}
    results |= {"testNames": ["<img> (CPT-1)"], "new": 0}
    pinned = {"gate": {"minFireRate": 1, "maxFalseRate": 0}, "models": [], "budgetRows": 10}
    write_report(tmp_path / "report.html", results | {"claims": claims, "knownFromSnapshot": 4}, pinned)
    page = (tmp_path / "report.html").read_text()
    assert "4 of 9" in page
    assert "&lt;img&gt;" in page and "<img" not in page


def test_a_message_holds_nothing_that_a_terminal_would_obey():
    assert str(InputError("\x1b[2J\x9b\u202e.csv:\n  fix")) == "\\x1b[2J\\x9b\\u202e.csv:\n  fix"


def test_the_clinical_examples_say_that_nobody_reviewed_them_and_name_real_icd_codes(tmp_path):
    paths = [ROOT / f"examples/{name}.yaml" for name in ("primary-aldosteronism", "chronic-kidney-disease")]
    conditions = load(paths).conditions.values()
    for condition in conditions:
        spec = condition.spec
        assert condition.metadata.annotations["prism.health/review"] == "not clinically reviewed"
        assert {*spec.test_codes, *spec.early, *spec.late} < set(spec.exclude)
    named = {code for condition in conditions for code in condition.spec.named_codes if code[:3] in ("ICD", "PCS")}
    billable = sorted({"ICD-E26": "ICD-E26.01", "ICD-N18": "ICD-N18.4"}.get(code, code) for code in named)
    assert [cell.partition(": ")[:2] for cell in cells(write(tmp_path, billable))] == [
        (code, ": ") for code in billable
    ]
