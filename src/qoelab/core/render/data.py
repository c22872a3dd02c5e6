"""JSON output."""

from typing import Any

import orjson
import pandas as pd

from qoelab._version import __version__
from qoelab.core.content import Document


def serialize_json(value: object) -> bytes:
    """Serialize `value`, with a DataFrame as a list of records, and NaN and infinity as null."""
    return orjson.dumps(value, default=_convert_unsupported_value, option=orjson.OPT_SERIALIZE_NUMPY)


def build_json_object(document: Document) -> dict[str, object]:
    """Build the object that ``--json`` prints."""
    content = document.content
    json_object = {key: _replace_surrogates(value) for key, value in content.data.items()}
    json_object |= {table.key: table.frame for table in content.tables if table.in_json}
    if document.parts:
        json_object["parts"] = [build_json_object(part) for part in document.parts]
    return json_object | {
        "conclusion": _replace_surrogates(" ".join(content.conclusion)),
        "notes": _replace_surrogates(document.notes),
        "seed": document.seed,
        "qoelab": __version__,
    }


def _replace_surrogates(value: object) -> object:
    """Replace the surrogates by which Python represents a file name that is not UTF-8. JSON cannot hold them."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: _replace_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_surrogates(item) for item in value]
    return value


def _convert_unsupported_value(value: Any) -> object:
    if isinstance(value, pd.DataFrame):
        names = [str(name) for name in value.columns]
        rows = zip(*(column.tolist() for _, column in value.items()), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]
    return None if pd.isna(value) else str(value)
