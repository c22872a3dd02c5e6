"""Text columns as Arrow dictionary arrays, so that work is done once for each distinct value."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.tables.cells import convert_to_text, trim_cells
from qoelab.core.tables.table import Table

_KEY_SEPARATOR = "/"
#: Processing the unused labels of a smaller dictionary costs less than dropping them.
_MAX_SHARED_DICTIONARY_SIZE = 256


def create_labels(codes: IntArray, texts: Sequence[str] | pa.Array) -> pa.DictionaryArray:
    """Create labels from indices into `texts`, which may repeat or be null. A code of -1 is missing."""
    distinct = pa.array(texts, pa.string()).dictionary_encode()
    if len(distinct.dictionary) < len(texts):
        codes = np.append(get_codes(distinct), -1)[codes]
    is_missing = codes < 0
    indices = pa.array(codes.astype(np.int32, copy=False), mask=is_missing if is_missing.any() else None)
    return pa.DictionaryArray.from_arrays(indices, distinct.dictionary, safe=False)


def get_codes(labels: pa.DictionaryArray) -> IntArray:
    """Return the index of each label in its dictionary, and -1 where it is missing."""
    codes: IntArray = (labels.indices.fill_null(-1) if labels.null_count else labels.indices).to_numpy()
    return codes


def read_labels(table: Table, column: str) -> pa.DictionaryArray:
    """Read a column as it was typed, without surrounding white space."""
    cells = convert_to_array(table.cells[column] if column in table.cells else table.read_text(column))
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    if encoded.dictionary.type in (pa.string(), pa.large_string()):
        texts = trim_cells(encoded.dictionary)
    else:
        texts = convert_to_array(convert_to_text(encoded.dictionary.to_pandas()))
    return create_labels(get_codes(encoded), texts.cast(pa.string()))


def convert_to_array(column: pd.Series) -> pa.Array:
    """Convert `column` to one contiguous Arrow array."""
    array = pa.array(column)
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.unify_dictionaries().combine_chunks()


def map_labels(labels: pa.DictionaryArray, convert: Callable[[str], float], default: float = np.nan) -> FloatArray:
    """Convert each label to a number, and a missing one to `default`."""
    return np.array([*map(convert, labels.dictionary.to_pylist()), default], np.float64)[get_codes(labels)]


def join_labels(columns: Sequence[pa.DictionaryArray]) -> pa.DictionaryArray:
    """Join the labels of several columns, none of which is missing, into one label for each row."""
    joined = columns[0]
    for labels in columns[1:]:
        label_count = len(labels.dictionary)
        codes, pairs = pd.factorize(get_codes(joined).astype(np.int64) * label_count + get_codes(labels))
        left_texts = joined.dictionary.take(pairs // label_count).to_pylist()
        right_texts = labels.dictionary.take(pairs % label_count).to_pylist()
        # Escaping keeps the keys ("a/b", "c") and ("a", "b/c") apart.
        escaped_texts = (
            text.replace("\\", "\\\\").replace(_KEY_SEPARATOR, "\\" + _KEY_SEPARATOR) for text in right_texts
        )
        joined = create_labels(codes, list(map(_KEY_SEPARATOR.join, zip(left_texts, escaped_texts, strict=True))))
    return joined


def _drop_unused_labels(labels: pa.DictionaryArray) -> pa.DictionaryArray:
    """Remove from the dictionary the values that no row has."""
    codes = get_codes(labels)
    is_used = np.zeros(len(labels.dictionary) + 1, np.bool_)
    is_used[codes] = True
    new_codes = np.append(np.cumsum(is_used[:-1], dtype=np.int32) - 1, np.int32(-1))[codes]
    indices = pa.array(new_codes, mask=new_codes < 0 if labels.null_count else None)
    return pa.DictionaryArray.from_arrays(indices, labels.dictionary.filter(is_used[:-1]), safe=False)


def compact_dictionaries(table: pa.Table) -> pa.Table:
    """Drop the unused labels of each large dictionary. The columns of `table` must be contiguous."""
    for index, field in enumerate(table.schema):
        labels = table.column(index).chunk(0) if pa.types.is_dictionary(field.type) else None
        if labels is not None and len(labels.dictionary) > _MAX_SHARED_DICTIONARY_SIZE:
            table = table.set_column(index, field, _drop_unused_labels(labels))
    return table


def hash_texts(texts: pa.Array) -> IntArray:
    """Hash `texts` to 32 bits, identically in every process."""
    hashes = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
    return hashes.astype(np.uint32)
