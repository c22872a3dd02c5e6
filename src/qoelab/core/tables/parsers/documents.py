"""Parses JSON and JSON Lines."""

import json
import re
from collections.abc import Mapping

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_read_errors
from qoelab.core.tables.limits import check_size, is_too_sparse
from qoelab.core.tables.parsers.frames import CORRUPT_FILE_ADVICE, from_frame
from qoelab.core.tables.table import Table

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
#: An object or an array that fills its line, and the start of another.
_JSON_LINES_START = re.compile(r"\s*(\{.*\}\s*[\r\n]\s*\{|\[.*\]\s*[\r\n]\s*\[)")


def is_json_text(suffix: str, head: str) -> bool:
    """Return whether a file is JSON, by its extension or its first characters."""
    return suffix in _JSON_SUFFIXES or _JSON_START.match(head) is not None


def load_document(text: str, source: str) -> object:
    """Parse JSON. The records of JSON Lines, each line a record or an array of them, become one list."""
    if not _JSON_LINES_START.match(text):
        return _load_value(text, source)
    records: list[object] = []
    for line_index, line in enumerate(re.split(r"\r\n|\r|\n", text)):
        if line.strip():
            value = _load_value(line, source, line_index)
            records += value if isinstance(value, list) else [value]
    return records


def _load_value(text: str, source: str, line_offset: int = 0) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line_number = error.lineno + line_offset
        raise InputError(
            f"{source}, line {line_number}: this is not valid JSON ({error.msg}). Correct it there."
        ) from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply to be a table. Save it as a list of records.") from None
    except ValueError as error:  # an integer of thousands of digits
        raise InputError(f"{source} cannot be read as JSON ({error}). {CORRUPT_FILE_ADVICE}") from None


def convert_document(document: object, source: str) -> Table:
    """Convert a list of records, alone or under a key, or an object of columns to a table."""
    if isinstance(document, dict):
        record_lists = [value for value in document.values() if _is_record_list(value)]
        if not record_lists and (frame := _convert_column_object(document, source)) is not None:
            return from_frame(frame, source)
        document = max(record_lists, key=len, default=[document])
    if not isinstance(document, list) or not all(isinstance(record, dict) for record in document):
        raise InputError(f'{source} is JSON, but not a table. Save it as a list of records: [{{"mos": 3.5}}, ...].')
    key_count = len({key for record in document for key in record})
    check_size(source, len(document), key_count)
    if is_too_sparse(len(document), key_count, sum(map(len, document))):
        raise InputError(
            f"{source} has {len(document):,} records with {key_count:,} different keys, most of them absent from "
            "each record. Save it with the same keys in every record."
        )
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        frame = pd.json_normalize(document)
    return from_frame(frame, source)


def _is_record_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _convert_column_object(document: Mapping[str, list[object]], source: str) -> pd.DataFrame | None:
    """Convert the "split" and "columns" orientations of pandas, or return None for any other object."""
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        if {"columns", "data"} <= document.keys():
            return pd.DataFrame(document["data"], columns=pd.Index(document["columns"]), dtype=object)
        if all(isinstance(value, list | dict) for value in document.values()):
            return pd.DataFrame(document, dtype=object)
    return None
