"""Extracts the keys of Common Media Client Data (CTA-5004, versions 1 and 2) from the columns of a table."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.identifiers import normalize_name
from qoelab.core.tables.table import Table
from qoelab.playback._readers.labels import convert_to_array, create_labels, get_codes, read_labels

KEYS = (
    *("sid", "cid", "cdn", "st", "ot", "url", "e", "sta", "ec", "bs"),
    *("br", "ab", "pb", "d", "bl", "pr", "msd", "bsd", "ts", "rc"),
)
#: The roles of a column that holds several keys: in a URL's query, or as a comma-separated list.
QUERY, PAYLOAD = "query", "payload"

#: A name may have a prefix, as in ``http_cmcd_request`` or ``request.headers.Cmcd-Request``.
_PAYLOAD_NAME = re.compile(r"^cmcd$|cmcd(?:request|object|session|status)$")
_CLOUDFRONT_NAMES = {
    "cmcdsessionid": "sid",
    "cmcdcontentid": "cid",
    "cmcdstreamtype": "st",
    "cmcdobjecttype": "ot",
    "cmcdbufferstarvation": "bs",
    "cmcdencodedbitrate": "br",
    "cmcdobjectduration": "d",
    "cmcdbufferlength": "bl",
    "cmcdplaybackrate": "pr",
}
#: These are ordinary column names, and are keys only with the prefix ``cmcd``.
_AMBIGUOUS_KEYS = ("url", "cdn", "ts")
_HEADER_NAME = r"(?i)CMCD-(?:Request|Object|Session|Status)(?::|%3A)"
_QUOTED_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
#: Decoded in whole columns, in this order. CloudFront encodes a query a second time.
_STRUCTURAL_ESCAPES = {"%25": "%", "%2C": ",", "%2c": ",", "%22": '"', "%3D": "=", "%3d": "="}
_SAMPLE_ROW_COUNT = 2000


def find_cmcd_columns(table: Table) -> dict[str, str]:
    """Map each column with CMCD to `QUERY`, `PAYLOAD` or its key. The result is empty for any other log."""
    step = len(table) // _SAMPLE_ROW_COUNT + 1
    columns = {}
    for column, cells in table.cells.items():
        name = normalize_name(str(column)).removeprefix("http").removeprefix("headers")
        texts = convert_to_array(cells.iloc[::step]) if cells.dtype == "str" else pa.array([], pa.string())
        if pc.match_substring(texts, "CMCD=").true_count and "refer" not in name:
            columns[str(column)] = QUERY
        elif _PAYLOAD_NAME.search(name) or pc.match_substring_regex(texts, _HEADER_NAME).true_count:
            columns[str(column)] = PAYLOAD
        elif (key := _CLOUDFRONT_NAMES.get(name, name.removeprefix("cmcd"))) in KEYS and name not in _AMBIGUOUS_KEYS:
            columns[str(column)] = key
    roles = set(columns.values())
    has_prefixed_keys = any(normalize_name(column).startswith("cmcd") for column in columns) and "sid" in roles
    return columns if roles & {QUERY, PAYLOAD} or {"sid", "br", "bl"} <= roles or has_prefixed_keys else {}


def extract_keys(table: Table, columns: Mapping[str, str]) -> dict[str, pa.DictionaryArray]:
    """Return the value of each of `KEYS` in each row. A key without a value, which means true, has ``?1``."""
    codes = {key: np.full(len(table), -1, np.int32) for key in KEYS}
    texts: dict[str, list[pa.Array]] = {key: [pa.array([], pa.string())] for key in KEYS}

    def store_values(key: str, rows: np.ndarray, value_codes: np.ndarray, values: pa.Array) -> None:
        codes[key][rows] = value_codes + sum(map(len, texts[key]))
        texts[key].append(values)

    # Lists come last, so that they take precedence over a column that only shares a key's name.
    for column, role in sorted(columns.items(), key=lambda item: item[1] in (QUERY, PAYLOAD)):
        if role in KEYS:
            labels = read_labels(table, column)
            rows = np.flatnonzero(get_codes(labels) >= 0)
            values = pc.if_else(pc.equal(labels.dictionary, "-"), None, _decode_values(labels.dictionary))
            store_values(role, rows, get_codes(labels)[rows], values)
            continue
        pairs = pc.split_pattern(_read_payloads(table, column, role), ",")
        token_rows = pc.list_parent_indices(pairs).to_numpy()
        tokens = pc.list_flatten(pairs).dictionary_encode()
        key_indices, values = _split_tokens(tokens.dictionary)
        token_codes = tokens.indices.to_numpy()
        token_keys = key_indices[token_codes]
        for key_index in np.unique(key_indices[key_indices >= 0]):
            has_key = key_indices == key_index
            selected = np.flatnonzero(token_keys == key_index)
            value_codes = (np.cumsum(has_key) - 1)[token_codes[selected]]
            store_values(KEYS[key_index], token_rows[selected], value_codes, _decode_values(values.filter(has_key)))
    return {key: create_labels(codes[key], pa.concat_arrays(texts[key])) for key in KEYS}


def _read_payloads(table: Table, column: str, role: str) -> pa.Array:
    """Read a column as comma-separated keys, in which a comma inside a string is still percent-encoded."""
    cells = convert_to_array(table.read_text(column)).cast(pa.string())
    if role == QUERY:
        cells = pc.struct_field(pc.extract_regex(cells, r"(?:^|[?&\s])CMCD=(?P<data>[^&#\s]*)"), "data")
    else:
        cells = _unwrap_json_lists(cells)
        # Akamai's field starts with //1.0@V/, and CloudFront lists all headers in one field.
        cells = pc.replace_substring_regex(cells, rf"^//[\d.]+@\w/|{_HEADER_NAME}|%0A", ",")
    for escape, character in _STRUCTURAL_ESCAPES.items():
        cells = pc.replace_substring(cells, escape, character)
    has_quoted_comma = pc.match_substring_regex(cells, r'=(?:\(|%28)?"[^"]*(?:,[^"]*"(?:,|$)|\\|%5[Cc])').fill_null(
        False
    )
    if not has_quoted_comma.true_count:
        return cells
    protected = [
        _QUOTED_STRING.sub(lambda string: string[0].replace(",", "%2C"), re.sub("%5[Cc]", r"\\", cell))
        for cell in cells.filter(has_quoted_comma).to_pylist()
    ]
    return pc.replace_with_mask(cells, has_quoted_comma, pa.array(protected, pa.string()))


def _unwrap_json_lists(cells: pa.Array) -> pa.Array:
    """Replace a JSON list of one string, as servers log a header's values, by that string."""
    is_list = pc.starts_with(cells, '["')
    if not is_list.true_count:
        return cells
    strings = pc.replace_substring(pc.utf8_slice_codeunits(cells, 2, -2), '\\"', '"')
    return pc.if_else(is_list, strings, cells)


def _split_tokens(tokens: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Split ``key=value`` tokens into indices of `KEYS`, with -1 for any other key, and values."""
    tokens = pc.ascii_trim_whitespace(tokens)
    tokens = pc.if_else(pc.match_substring(tokens, "="), tokens, pc.binary_join_element_wise(tokens, "?1", "="))
    parts = pc.split_pattern(tokens, "=", max_splits=1)
    key_indices = pc.index_in(pc.list_element(parts, 0), pa.array(KEYS)).fill_null(-1)
    return key_indices.to_numpy().astype(np.int8), pc.list_element(parts, 1)


def _decode_values(values: pa.Array) -> pa.Array:
    """Remove the quotes, percent-encoding and backslash escapes of string values."""
    is_encoded = pc.match_substring_regex(values, r"[%\\]")
    plain = pc.ascii_trim(values, '"')
    if not is_encoded.true_count:
        return plain
    decoded = [
        re.sub(r"\\(.)", r"\1", unquote(value).removeprefix('"').removesuffix('"'))
        for value in values.filter(is_encoded).to_pylist()
    ]
    return pc.replace_with_mask(plain, is_encoded, pa.array(decoded, pa.string()))
