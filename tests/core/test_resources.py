import json
from fractions import Fraction

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from prism_core.codes import normalise, patterns_for
from prism_core.errors import InputError
from prism_core.resources.generated import files
from prism_core.resources.loading import load
from prism_core.resources.screening_run import votes_needed
from support import ROOT

DEMO = (ROOT / "examples/condition-pve.yaml").read_text()
BOMB = ", ".join([f"&a0 {'x' * 100}", *(f"&a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(20))])


def load_text(tmp_path, text):
    (tmp_path / "prism.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load([tmp_path / "prism.yaml"])


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_each_example_is_valid(path):
    assert load([path]).conditions


def test_the_reference_and_the_definitions_are_current():
    for name, content in files().items():
        assert (ROOT / name).read_text() == content, f"{name}: run `make generate`"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("pools: 5", "pool: 5", "line 6: spec.pool: unknown field; did you mean pools?"),
        ("patientsPerPool: 1000", "patients_per_pool: 1000", "did you mean patientsPerPool?"),
        ("pools: 5", "pools: five", "line 6: spec.pools: Input should be a valid integer"),
        ("pools: 5", "pools: 5\n  pools: 6", "line 7: not valid YAML: pools is given twice"),
        ("pools: 5", "pools: [5", "not valid YAML"),
        ("pools: 5", "pools: 2", "Screen needs at least 3 pools; raise the Ensemble's pools"),
        ("patientsPerPool: 1000", "patientsPerPool: 900000", "at most 1,000,000 patients"),
        ("model: {base: tiny}", "model: tiny", "spec.model: should be a mapping with the fields base,"),
        ("kind: Condition", "kind: condition", "line 13: kind: must be Ensemble, Condition or ScreeningRun"),
        ("{name: pve}", "{name: ../pve}", "use lower-case letters"),
        ("{name: members}", "{name: evaluation}", "another ScreeningRun has this name"),
        ("ensemble: main", "ensemble: mian", "line 16: spec.ensemble: no Ensemble is named mian (found: main)"),
        ("[CPT-82197]", "{CPT-82197}", "put it in [brackets]"),
        ("[CPT-82197]", "[CPT-82197 CPT-1]", "is several codes; put commas"),
        ("[CPT-90941]", "[CPT-90935-90999]", "without a range or a modifier"),
        ("[CPT-90941]", "[ICD-N18.*]", "has a wildcard"),
        ("[CPT-90941]", "[NDC-0071015523]", "the 10 with their hyphens"),
        ("pools: 5", "pools: 010", "line 6: spec.pools: kubectl reads 010 as octal"),
        ("pools: 5", "pools: yes", "spec.pools: Input should be a valid integer"),
        ("pools: 5", "pools: 1:30", "spec.pools: Input should be a valid integer"),
        ("pools: 5", "pools: !Ref five", "line 6: not valid YAML: the tag !Ref is unknown"),
        ("pools: 5", "pools: {{ pools }}", "fill in any {{ placeholder }}"),
        ("  pools: 5", "\tpools: 5", "line 6: indented with a tab, and other lines with spaces"),
        ("pools: 5", "pools: 5\x1b", "line 6: holds a control character"),
        ("pools: 5", "pools: &a [*a]", "remove the alias that refers to itself"),
        pytest.param("pools: 5", f"pools: [{BOMB}]", "its aliases expand to over", id="alias bomb"),
        ("PerPool: 1000", "PerPool: 1,000", "line 8: spec.claims.synthetic: a comma in a number"),
        ("PerPool: 1000", "PerPool: 1.000", "1.000 is ambiguous"),
        ("0.75", "0,75", "spec.minAgreement: a comma in a number"),
        ("[CPT-82197]", "[82197]", "line 17: spec.test[0]: '82197' is not a code; write its system first"),
        ("[CPT-90941]", "[CPT-82197]", "CPT-82197 in test overlaps CPT-82197 in late"),
        ("[CPT-90941]", "[ATC-C03]", "ATC-C03DZ01 in early overlaps ATC-C03 in late"),
        ("[CPT-90941]", "[CPT-90941]\n  minPools: 2", "raise the Condition's minPools"),
        ("  minAgreement: 0.75\n", "", "minAgreement has no default"),
        ("0.75", "75", "spec.minAgreement: Input should be less than or equal to 1"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, expected):
    with pytest.raises(InputError) as error:
        load_text(tmp_path, DEMO.replace(old, new))
    assert str(error.value).startswith(str(tmp_path / "prism.yaml"))
    assert expected in str(error.value)


def from_a_server(text):
    added = {"uid": "1", "namespace": "default", "generation": 2, "managedFields": [{"fieldsV1": {"f:spec": {}}}]}
    added["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "{}\n"}
    items = [*yaml.safe_load_all(text), {"kind": "Pool", "metadata": {"name": "main-0"}}]
    items = [item | {"metadata": item["metadata"] | added, "status": {"phase": "Ready"}} for item in items]
    return yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items})


SAVED = {
    "on Windows": lambda text: "\ufeff---\n" + text.replace("\n", "\r\n") + "---\r\n",
    "in a code fence": lambda text: f"```yaml\n{text}```\n",
    "UTF-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: text.replace("  ", "\t").replace(": ", ":\t"),
    "from a web page": lambda text: text.replace("  ", "\xa0\xa0").replace(": ", ":\xa0").replace("T-", "T\u2011"),
    "curly quotes": lambda text: text.replace(" main", " \u201cmain\u201d").replace("0.75", "\u20180.75\u2019"),
    "JSON": lambda text: json.dumps(list(yaml.safe_load_all(text)), indent="\t", separators=(",", ":")),
    "kubectl get": from_a_server,
    "a percentage and an exponent": lambda text: text.replace("0.75", "75%").replace("1000", "1e3"),
    "a string for a list": lambda text: text.replace("[CPT-82197]", "cpt-82197, CPT-82197"),
    "an empty field and a merge": lambda text: text.replace("  late:", "  gate:\n  <<: {late: [CPT-1]}\n  late:"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_as_people_save_it_reads_the_same(tmp_path, form):
    assert load_text(tmp_path, SAVED[form](DEMO)) == load_text(tmp_path, DEMO)


@pytest.mark.parametrize("text", ["no", "1.10", "010", "2027-01-31", "2027-13", "1e3", "12:30"])
def test_a_field_of_text_is_read_as_it_was_typed(tmp_path, text):
    resources = load_text(tmp_path, DEMO.replace("  claims:\n", f"  claims:\n    revision: {text}\n", 1))
    assert resources.ensembles["main"].spec.claims.revision == text


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        ("icd-n1831", "ICD-N18.31"),
        ("NDC-0071-0155-23", "NDC-00071015523"),
        ("NDC-50090-155-23", "NDC-50090015523"),
        ("NDC-50090-0155-3", "NDC-50090015503"),
        ("pos-1", "POS-01"),
    ],
)
def test_a_code_is_written_as_the_table_has_it(typed, code):
    assert normalise(typed) == code


def test_a_path_is_relative_to_its_manifest(tmp_path):
    resources = load_text(tmp_path, DEMO.replace("synthetic: {world: pve, patientsPerPool: 1000}", "uri: ./claims"))
    assert resources.ensembles["main"].spec.claims.location == str(tmp_path / "claims")


@pytest.mark.parametrize(
    ("pattern", "code", "expected"),
    [
        ("CPT-8219", "CPT-82197", False),
        ("NDC-0007", "NDC-00071015523", False),
        ("ATC-C03", "ATC-C03DZ01-211582", True),
        ("ATC-C03DZ01-2115", "ATC-C03DZ01-211582", False),
        ("ICD-N18", "ICD-N18.31", True),
        ("ICD-N18.3", "ICD-N18.4", False),
    ],
)
def test_only_icd_codes_and_atc_classes_have_descendants(pattern, code, expected):
    assert (pattern in patterns_for([code])) is expected


@given(st.integers(1, 100), st.integers(2, 999))
def test_the_bar_is_the_exact_fraction_and_never_under_two(percent, eligible):
    lowest = next(votes for votes in range(2, eligible + 1) if Fraction(votes, eligible) >= Fraction(percent, 100))
    assert votes_needed(percent / 100, eligible) == lowest


def test_floating_point_does_not_raise_the_bar():
    assert votes_needed(0.28, 25) == 7
