"""Reading an exclusion list as people save it. No message quotes a line, since each one names a person."""

import csv
import io
import re
from pathlib import Path

from prism_core.errors import Fault, InputError
from prism_core.store import open_store

SEPARATORS = ",;\t|"
_SPACE = r"\s\x00-\x1f\x7f-\x9f\u200b\ufeff"
_ID_HEADER = r"patient[ _-]?ids?"
_LONE_HEADER = r"((patient|member|person|subject|bene)[ _-]?)?ids?"
_NO_DATA = r"sep=.?|```\w*"
_ROUNDED = r"\d([.,]\d+)?e\+\d+|\d{1,3}(,\d{3})+(\.\d+)?"


def fold(patient_id: str) -> str:
    """An id without what a spreadsheet may have changed. It errs towards keeping someone out."""
    bare = re.sub(rf"[{_SPACE}]", "", patient_id).casefold()
    bare = re.sub(r'^="(.*)"$', r"\1", bare).strip("'\"\u2018\u2019\u201c\u201d")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", bare).lstrip("0")


def id_column(header: list[str]) -> int | None:
    names = [cell.strip().lower() for cell in header]
    pattern = _LONE_HEADER if sum(map(bool, names)) == 1 else _ID_HEADER
    return next((index for index, name in enumerate(names) if re.fullmatch(pattern, name)), None)


def read_list(location: str) -> set[str]:
    try:
        text = _fetch(location).decode("utf-8-sig")
    except UnicodeError:
        raise InputError(f"{location}: not UTF-8 text; save the exclusion list as CSV UTF-8") from None
    except (OSError, Fault) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None) or error
        raise InputError(
            f"{location}: the exclusion list cannot be read ({cause}), and nothing runs without it; "
            "put it back, or correct spec.consent.exclusions"
        ) from None
    return _ids(location, _rows(location, text))


def _fetch(location: str) -> bytes:
    if "://" not in location:
        return Path(location).read_bytes()
    folder = open_store(location)
    parent, _, name = location.rstrip("/").rpartition("/")
    try:
        return open_store(parent).read(name)
    except FileNotFoundError:
        if len(keys := folder.keys("")) > 1:
            raise InputError(f"{location}: holds {len(keys):,} files; name the exclusion list itself") from None
        if not keys:
            raise
        return folder.read(keys[0])  # `prism upload` prints the folder that it put the file in


def _rows(location: str, text: str) -> list[tuple[int, list[str]]]:
    """Those that hold anything, each with its line."""
    header = re.search(rf"(?im)^.*{_ID_HEADER}.*$", text)
    separator = max(SEPARATORS, key=lambda mark: (header[0].count(mark) if header else 0, text.count(mark)))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [re.sub(rf"^[{_SPACE}]+|[{_SPACE}]+$", "", c) for c in cells]) for cells in reader]
    except csv.Error:
        raise InputError(f"{location}, line {reader.line_num}: a quote is never closed; close it") from None
    return [(line, cells) for line, cells in rows if any(cells) and not re.fullmatch(_NO_DATA, cells[0])]


def _ids(location: str, rows: list[tuple[int, list[str]]]) -> set[str]:
    if not rows:  # which is also what a failed export leaves
        raise InputError(f"{location}: the exclusion list is blank; if nobody is excluded, give it the line patient_id")
    start, header = next(((line, cells) for line, cells in rows if id_column(cells) is not None), (0, ["id"]))
    column, ids = id_column(header) or 0, set()
    for line, cells in rows:
        cell = cells[column] if column < len(cells) else ""
        if id_column(cells) is not None:
            problem = None if id_column(cells) == column else "another header, with other columns; join them under one"
        elif not (problem := _problem(cells, cell, len(header))):
            ids.add(fold(cell))
        elif line < start and not any(cells[1:]) and " " in cells[0]:  # a title
            problem = None
        if problem:
            raise InputError(f"{location}, line {line}: {problem}")
    return ids


def _problem(cells: list[str], cell: str, width: int) -> str | None:
    if any("\n" in other for other in cells):  # it may have taken in the lines after it
        return "a value runs over several lines; close its quote, or put it on one line"
    if any(cells[width:]):
        return "more values than columns; write one id a line, or put a header with patient_id above the columns"
    if not cell:
        return "patient_id is empty; fill it in, or remove the line"
    if re.fullmatch(_ROUNDED, cell, re.I):
        return "a spreadsheet has written the id as a number; export this column as text"
    if re.search(rf"[{_SPACE}\[\]{{}};|]|,(?!0+$)", cell):
        return "not one id; write one a line with nothing beside it, and leave out any space within an id"
    return None
