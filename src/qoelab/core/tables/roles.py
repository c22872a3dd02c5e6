"""Resolves which column has which role, and defines the roles of the key columns that all areas share."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.tables.names import normalize_column_name, split_column_name
from qoelab.core.tables.numbers import parse_number
from qoelab.core.tables.table import Table

#: Words that may accompany any alias.
_GENERIC_WORDS = frozenset({"id", "name", "no", "nr", "num", "number", "idx", "index", "code"})
#: A word among numeric levels is a typing error if it is this much rarer than the typical level.
_MAX_TYPING_ERROR_RATIO = 0.25


@dataclass(frozen=True)
class Role:
    """What a column is used for, and how it is recognized.

    Attributes
    ----------
    name : str
        The key in `Table.roles` and in the result of `resolve_role_columns`.
    aliases : tuple of str
        Column names, the likeliest first. A word such as ``id`` or ``name`` may stand before or after each.
    check : callable, optional
        Returns whether the values of a column confirm the role.
    ignored_words : frozenset of str
        Further lower-case words that a column name may contain, such as units.
    parameter : str, optional
        The parameter that names the column, if it is not `name`.
    """

    name: str
    aliases: tuple[str, ...]
    check: Callable[[Table, str], bool] | None = None
    ignored_words: frozenset[str] = frozenset()
    parameter: str | None = None


CONTENT = Role(
    "content",
    (
        *("content", "src", "source", "source content", "source video", "source clip", "src video", "src clip"),
        *("reference video", "reference clip", "ref video", "ref clip", "original video", "reference", "ref"),
        *("scene", "sequence", "title", "movie", "film"),
    ),
)
SUBJECT = Role(
    "subject",
    (
        *("subject", "subj", "participant", "observer", "rater", "assessor", "respondent", "tester", "viewer"),
        *("listener", "judge", "panelist", "panellist", "worker", "user", "player", "pid"),
    ),
)
STIMULUS = Role("stimulus", ("stimulus", "pvs", "video", "clip", "file", "session"))
CONDITION = Role("condition", ("condition", "hrc"))
KEY_ROLES = (CONTENT, SUBJECT, STIMULUS, CONDITION)


def is_numeric_column(table: Table, column: str) -> bool:
    """Return whether `column` holds numbers. This is the most common `Role.check`."""
    return table.get_column_kind(column) == "number"


def find_columns_by_role(table: Table, role: Role) -> list[str]:
    """Find the non-empty columns whose name and values fit `role`, the likeliest first.

    The column that the table's export format declares comes first, and its metadata columns are skipped.
    """
    candidates = [
        column
        for column in _match_aliases(table, role)
        if column not in table.metadata_columns
        and table.has_values(column)
        and (role.check is None or role.check(table, column))
    ]
    declared_columns = [table.roles[role.name]] if role.name in table.roles else []
    return list(dict.fromkeys(declared_columns + candidates))


def resolve_role_column(
    table: Table,
    role: Role,
    option: str | None = None,
    *,
    required: bool = False,
    unique: bool = False,
    exclude: Collection[str | None] = (),
) -> str | None:
    """Return the column of `role`, or None if it has none.

    Parameters
    ----------
    table : Table
    role : Role
    option : str, optional
        The user's choice: a column name, or ``"none"``. By default the column is inferred.
    required : bool
        Raise `InputError` instead of returning None.
    unique : bool
        Raise `InputError` if several columns fit, instead of returning the likeliest.
    exclude : collection of str
        Columns that already have another role.
    """
    if is_role_disabled(option) and not required:
        return None
    if option is not None:
        return table.resolve_column(option)
    parameter = Option(role.parameter or role.name)
    candidates = [column for column in find_columns_by_role(table, role) if column not in exclude]
    if unique and len(candidates) > 1 and role.name not in table.roles:
        alternatives = format_list(map(repr, candidates), conjunction="or")
        raise InputError(t"{table.source}: the {role.name} column could be {alternatives}. Set {parameter} to one.")
    if required and not candidates:
        rejected = [column for column in _match_aliases(table, role) if column not in exclude]
        reason = f" The values of {format_list(map(repr, rejected))} do not fit." if rejected else ""
        columns = format_list(map(repr, table.columns), max_items=20)
        raise InputError(t"{table.source} has no {role.name} column.{reason} Set {parameter} to one of {columns}.")
    return candidates[0] if candidates else None


def resolve_role_columns(
    table: Table, roles: Iterable[Role], options: Mapping[str, str | None] | None = None
) -> dict[str, str]:
    """Map the name of each role that has a column to that column. No column is inferred for a second role."""
    options = options or {}
    explicit_first = sorted(roles, key=lambda role: options.get(role.name) is None)
    columns: dict[str, str] = {}
    for role in explicit_first:
        column = resolve_role_column(table, role, options.get(role.name), exclude=columns.values())
        if column is not None:
            columns[role.name] = table.resolve_column(column)
    return columns


def find_key_columns(table: Table) -> list[str]:
    """Find the columns that name a content, subject, stimulus or condition."""
    return [column for role in KEY_ROLES for column in find_columns_by_role(table, role)]


def find_identifier_columns(table: Table) -> set[str]:
    """Find the key columns, and those whose name marks them as identifiers."""
    identifiers = {column for role in KEY_ROLES for column in _match_aliases(table, role)}
    identifiers.update(table.roles[role.name] for role in KEY_ROLES if role.name in table.roles)
    identifiers.update(column for column in table.columns if {"id", "uid", "uuid"} & set(split_column_name(column)))
    return identifiers


def check_role_not_empty(table: Table, role: Role) -> None:
    """Raise `InputError` if a column is named after `role` and has no values."""
    for alias in role.aliases:
        for column in table.get_columns_by_key(normalize_column_name(alias)):
            if table.get_column_kind(column) == "empty":
                raise InputError(f"{table.source}, column {column!r}: it is empty. Fill it in, or name another column.")


def is_role_disabled(option: object) -> bool:
    """Return whether a column option is ``"none"``."""
    return isinstance(option, str) and option.casefold() == "none"


def _match_aliases(table: Table, role: Role) -> list[str]:
    """List the columns that are named after an alias of `role`, in the order of the aliases."""
    columns_by_key = _index_column_names(tuple(table.columns), role.ignored_words)
    alias_ranks = _rank_alias_keys(role.aliases)
    keys = alias_ranks.keys() & columns_by_key.keys()
    matches = sorted((alias_ranks[key], *entry) for key in keys for entry in columns_by_key[key])
    return list(dict.fromkeys(column for _, _, column in matches))


@lru_cache(maxsize=256)
def _rank_alias_keys(aliases: tuple[str, ...]) -> dict[str, int]:
    """Map the key of each alias, with and without the suffix ``id``, to the index of the first alias that has it."""
    alias_ranks: dict[str, int] = {}
    for rank, key in enumerate(map(normalize_column_name, aliases)):
        alias_ranks.setdefault(key, rank)
        alias_ranks.setdefault(f"{key}id", rank)
    return alias_ranks


@lru_cache(maxsize=16)
def _index_column_names(columns: tuple[str, ...], ignored_words: frozenset[str]) -> dict[str, list[tuple[int, str]]]:
    """Map each normalized name, with and without its ignored words, to the indices and names of its columns."""
    ignored_words = ignored_words | _GENERIC_WORDS
    columns_by_key: dict[str, list[tuple[int, str]]] = {}
    for index, column in enumerate(columns):
        words = split_column_name(column)
        keys = {"".join(words)}
        if not ignored_words.isdisjoint(words):
            keys.add("".join(word for word in words if word not in ignored_words))
        for key in keys:
            columns_by_key.setdefault(key, []).append((index, column))
    return columns_by_key


def factorize_required_column(table: Table, column: str, parameter: str) -> tuple[IntArray, list[str]]:
    """Factorize a column that must have no empty cell. `parameter` is the one that selects the column."""
    codes, labels = table.factorize_column(column)
    if (codes < 0).any():
        location = table.format_cell_location(column, int(np.argmin(codes)))
        alternative = "" if parameter in ("stimulus", "by") else " or to none"
        raise InputError(
            t"{location}: the cell is empty, and every row needs one. Fill it in, or set {Option(parameter)} to "
            t"another column{alternative}."
        )
    return codes, labels


def sort_levels(table: Table, column: str, codes: IntArray, labels: list[str]) -> tuple[IntArray, list[str]]:
    """Sort the levels of a factor: numbers ascending, then words. Raise `InputError` for a rare word among numbers."""
    values = np.array([number.value if (number := parse_number(label)) else np.inf for label in labels])
    is_word = np.isinf(values)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    if 0 < is_word.sum() < len(labels) / 2:
        is_typing_error = is_word & (counts < _MAX_TYPING_ERROR_RATIO * np.median(counts[~is_word]))
        if is_typing_error.any():
            code = int(is_typing_error.argmax())
            location = table.format_cell_location(column, int(np.argmax(codes == code)))
            raise InputError(f"{location}: {labels[code]!r} is not a number like the other levels. Correct the cell.")
    order = np.argsort(values, kind="stable")
    new_codes = np.append(np.argsort(order), -1)
    return new_codes[codes], [labels[index] for index in order]


def read_counts(table: Table, column: str, max_total: int = 10**12) -> FloatArray:
    """Read a column that gives the number of trials or votes that each row stands for."""
    values = table.read_numbers(column)
    is_invalid = ~(values >= 0) | (values % 1 != 0) | (np.cumsum(values) > max_total)
    if is_invalid.any():
        raise InputError(
            f"{table.format_cell_location(column, int(is_invalid.argmax()))}: a count is a whole number from 0, and "
            f"all may add up to {max_total:,}. Correct the cell, or rename the column if it holds something else."
        )
    return values
