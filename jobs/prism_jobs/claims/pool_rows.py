"""Every pool's rows at once, from a snapshot. They are sorted as small integers, and become text only when written.

`timelines.select_timelines` gives the same rows in SQL, and the audit holds the one to the other.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prism_jobs.claims.timelines import BATCH_ROWS, SCHEMA, why_cells

_TEXT = ["sex", "code", "place_of_service", "taxonomy", "diagnoses", "quantity", "days_supply"]
_ORDER = ["patient", "day", *_TEXT[1:], "age", "sex"]


class SortedRows:
    """The rows of `patients` (`patient_id`, `patient`) with one of the `provenances`, in the order of that table."""

    def __init__(self, events: Path, patients: pa.Table, cells: pa.Table, provenances: list[str]) -> None:
        self._numbers = np.asarray(patients["patient"])
        self._values, self._words = _read(events, patients["patient_id"].combine_chunks(), pa.array(provenances))
        values, words = self._values, self._words
        # Only by patient here. The rest of the order is far quicker to find a batch at a time.
        self._order = values["patient"].astype(np.int64) << 32
        self._order |= np.arange(len(self._order), dtype=np.uint32)
        self._order.sort()
        self._ranks = {name: _ranks(words[name], "at_start" if name == "code" else "at_end") for name in _TEXT}
        self._starts = np.concatenate([[0], np.bincount(values["patient"], minlength=len(patients)).cumsum()])
        self._is_drug = np.asarray(pc.match_substring_regex(words["code"], "^(ATC|NDC)-").fill_null(False))
        self._cells = {
            name: cells["cell"].take(pc.index_in(words[name], cells["code"])).fill_null("").combine_chunks()
            for name in ("code", "place_of_service", "taxonomy")
        } | {"diagnoses": why_cells(words["diagnoses"], cells).fill_null("")}

    def batches(self, first: int, last: int) -> Iterator[pa.Table]:
        """The rows of the patients from `first` up to `last`, cut where `write_timelines` would cut them."""
        while first < last:
            end = min(int(np.searchsorted(self._starts, self._starts[first] + BATCH_ROWS)), last)
            yield self._rendered(self._order[self._starts[first] : self._starts[end]] & 0xFFFFFFFF)
            first = end

    def _rendered(self, rows: np.ndarray) -> pa.Table:
        values = {name: column[rows] for name, column in self._values.items()}
        keys = values | {name: ranks[values[name]] for name, ranks in self._ranks.items()}
        order = _sorted_by(*(keys[name] for name in _ORDER))
        values = {name: column[order] for name, column in values.items()}
        where, who, why = (
            self._cells[name].take(values[name]) for name in ("place_of_service", "taxonomy", "diagnoses")
        )
        what = pc.binary_join_element_wise(self._cells["code"].take(values["code"]), self._supplies(values), "")
        sex = self._words["sex"].take(values["sex"])
        columns = [self._numbers[values["patient"]], values["age"], sex, pa.array(values["day"]), where, who, what, why]
        return pa.table(columns, SCHEMA.names).cast(SCHEMA)

    def _supplies(self, values: dict[str, np.ndarray]) -> pa.Array:
        quantities, days = self._words["quantity"], self._words["days_supply"]
        pairs = values["quantity"].astype(np.int64) * len(days) + values["days_supply"]
        found = pa.array(pairs, mask=~self._is_drug[values["code"]]).dictionary_encode()
        distinct = np.asarray(found.dictionary)
        texts = map(
            _supply, quantities.take(distinct // len(days)).to_pylist(), days.take(distinct % len(days)).to_pylist()
        )
        return pa.array(texts, pa.string()).take(found.indices).fill_null("")


def _supply(quantity: str | None, days: str | None) -> str:
    parts = [mark + value for mark, value in (("#", quantity), ("DS:", days)) if value is not None]
    return f" [{' '.join(parts)}]" if parts else ""


def _read(events: Path, ids: pa.Array, provenances: pa.Array) -> tuple[dict[str, np.ndarray], dict[str, pa.Array]]:
    """Each column as integers and, for text, the words that they stand for. The last word is NULL."""
    parts: dict[str, list[pa.Array]] = {name: [] for name in ("patient", "day", "age", *_TEXT)}
    with pq.ParquetFile(events, read_dictionary=["patient_id", "provenance", *_TEXT]) as file:
        for group in range(file.num_row_groups):
            read = file.read_row_group(group, ["patient_id", "birth_year", "service_date", "provenance", *_TEXT])
            for batch in read.to_batches():
                patient = pc.index_in(batch["patient_id"].dictionary, ids).take(batch["patient_id"].indices)
                if (shown := pc.is_in(batch["provenance"].dictionary, provenances)).false_count:
                    patient = pc.if_else(shown.take(batch["provenance"].indices), patient, None)
                if patient.null_count:
                    batch, patient = batch.filter(patient.is_valid()), patient.drop_null()
                parts["patient"].append(patient)
                parts["day"].append(batch["service_date"].cast(pa.int32()))
                parts["age"].append(pc.subtract(pc.year(batch["service_date"]), batch["birth_year"]).cast(pa.int16()))
                for name in _TEXT:
                    parts[name].append(batch[name])
    values, words = {}, {}
    for name in list(parts):
        column = pa.chunked_array(parts.pop(name)).unify_dictionaries()
        if name in _TEXT:
            known = column.chunk(0).dictionary
            words[name] = pa.concat_arrays([known, pa.nulls(1, known.type)])
            indices = pa.chunked_array([chunk.indices for chunk in column.chunks]).fill_null(len(known))
            values[name] = np.asarray(indices).astype(np.min_scalar_type(len(known)))
        else:
            values[name] = np.asarray(column)
    return values, words


def _ranks(words: pa.Array, nulls: Literal["at_start", "at_end"]) -> np.ndarray:
    ranks = np.empty(len(words), np.min_scalar_type(len(words)))
    ranks[np.asarray(pc.array_sort_indices(words, null_placement=nulls))] = np.arange(len(words))
    return ranks


def _sorted_by(*columns: np.ndarray) -> np.ndarray:
    """The order of rows by these columns, which are packed into one number. Rows that tie are equal."""
    key, size = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        lowest = int(column.min())
        width = int(column.max()) - lowest + 1
        if size * width >= 1 << 63:
            distinct, key = np.unique(key, return_inverse=True)
            size = len(distinct)
        key *= width
        key += column - lowest
        size *= width
    return np.argsort(key)
