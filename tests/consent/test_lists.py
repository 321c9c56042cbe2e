"""An exclusion list as people save it."""

import pytest

from prism_core.consent.lists import fold, read_list
from prism_core.errors import InputError
from prism_core.store import open_store

PEOPLE = {fold("007"), fold("M-12")}


@pytest.mark.parametrize(
    "text",
    [
        "patient_id\n007\nM-12\n",
        "007\nM-12",
        "\ufeffPatient ID\r\n7\r\n\r\n m-12\xa0\r\n007\r\n",
        "Member ID\r7.0\r'M-12\r",
        '="007"\n"M-12"\n',
        'Opted out in May;\nasked;PATIENT_ID;note\n1.5.2026;007;"a; b"\n2.5.2026;M-12;1,2,3,4,5,6,7\n;;\n',
        "007\n\ufeffpatient_id\nM-12\npatient_id\n",
        "patient_id\treason\n007\tby phone, twice\nM-12\n",
        "sep=,\n007,\nM-12,\n",
    ],
)
def test_each_form_gives_the_same_people(tmp_path, text):
    (path := tmp_path / "list.csv").write_bytes(text.encode())
    assert read_list(str(path)) == PEOPLE


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "is blank"),
        (b"\r\n,\r\n", "is blank"),
        ("M-12\n".encode("utf-16"), "not UTF-8"),
        ("M-12\n".encode("utf-16-le"), "line 1: not one id"),
        (b"M-12,M-13\n", "line 1: more values than columns"),
        (b"member,asked\nM-12,2026-01-01\n", "line 1: more values than columns"),
        (b"patient_id\nM-12 (by phone)\n", "line 2: not one id"),
        (b"M-11\nM-12 M-13\n", "line 2: not one id"),
        (b"patient_id\n1.23457E+11\n", "line 2: a spreadsheet has written"),
        (b'patient_id\n"1,234,567"\n', "line 2: a spreadsheet has written"),
        (b"patient_id,note\n,M-12\n", "line 2: patient_id is empty"),
        (b'patient_id,note\nM-11,"open\nM-12,x\n', "line 3: a value runs over several lines"),
        (b"patient_id,note\nM-11,x\nnote,patient_id\nx,M-12\n", "line 3: another header"),
        (b'["M-12"]', "line 1: not one id"),
    ],
)
def test_what_could_leave_someone_off_is_refused_without_naming_them(tmp_path, content, said):
    (path := tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match=said) as refused:
        read_list(str(path))
    assert str(path) in str(refused.value)
    assert "M-1" not in str(refused.value)


def test_only_a_header_says_that_nobody_is_excluded(tmp_path):
    (path := tmp_path / "list.csv").write_text("patient_id\n")
    assert read_list(str(path)) == set()


def test_on_s3_it_is_a_key_or_the_one_file_of_an_upload(bucket):
    open_store(bucket).write("uploads/list-1/list.csv", b"007\nM-12\n")
    assert read_list(f"{bucket}/uploads/list-1/list.csv") == read_list(f"{bucket}/uploads/list-1") == PEOPLE
    open_store(bucket).write("uploads/list-1/more.csv", b"8\n")
    for location, said in ((f"{bucket}/uploads/list-1", "holds 2 files"), (f"{bucket}/list.csv", "no such file")):
        with pytest.raises(InputError, match=said):
            read_list(location)
