"""The words and the key of a column name. Both are cached, since each name is tested against many roles."""

from functools import lru_cache

from qoelab.core.identifiers import split_name

#: More than the columns of the widest table.
_CACHE_SIZE = 2**15


@lru_cache(maxsize=_CACHE_SIZE)
def split_column_name(name: str) -> tuple[str, ...]:
    """Split `name` as `split_name` does."""
    return tuple(split_name(name))


@lru_cache(maxsize=_CACHE_SIZE)
def normalize_column_name(name: str) -> str:
    """Return the key of `name`, as `normalize_name` does."""
    return "".join(split_column_name(name)) or name
