"""Finds the columns of a table of trials: the response, and the stimuli of each design."""

import re
from collections.abc import Mapping, Sequence

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name, parse_name_list, split_name
from qoelab.core.messages import Option
from qoelab.core.tables.roles import Role, check_role_not_empty, find_columns_by_role
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.scaling._notes import note_response_column

RESPONSE = Role(
    "response",
    (
        *("resp", "a chosen", "is a selected", "first chosen", "response", "answer", "choice", "chosen", "selected"),
        *("selection", "preferred", "preference", "judgement", "judgment", "winner"),
    ),
)

#: The name parts that distinguish the column of the first stimulus from that of the second.
_POSITION_AFFIXES = (("1", "2"), ("a", "b"), ("left", "right"), ("first", "second"), ("l", "r"))
#: The stems of the level columns of a triad or quadruple, the likeliest first.
_LEVEL_STEMS = ("s", "stim", "stimulus", "level")
#: The stem of the names that the reader generates for a table without a header.
_GENERATED_STEM = "column"
_PSYCHOPY_KEY_SUFFIXES = (".keys", ".keys_raw")


def format_column_list(table: Table) -> str:
    """Format the column names of `table` for an error message."""
    return format_list(map(repr, table.columns), max_items=20)


def find_paired_columns(table: Table) -> dict[str, tuple[str, str]]:
    """Find pairs such as ``gloss_1`` and ``gloss_2``, or ``leftImage`` and ``rightImage``, by their common stem."""
    columns_by_stem_and_affix: dict[tuple[str, str], str] = {}
    for column in table.columns:
        parts = [part for word in split_name(column) for part in re.findall(r"\d+|\D+", word)]
        if parts:
            columns_by_stem_and_affix.setdefault(("_".join(parts[:-1]), parts[-1]), column)
            columns_by_stem_and_affix.setdefault(("_".join(parts[1:]), parts[0]), column)
    pairs: dict[str, tuple[str, str]] = {}
    for first_affix, second_affix in _POSITION_AFFIXES:
        for (stem, affix), first_column in columns_by_stem_and_affix.items():
            second_column = columns_by_stem_and_affix.get((stem, second_affix))
            if affix != first_affix or second_column is None or stem == _GENERATED_STEM:
                continue
            if not any(first_column in pair for pair in pairs.values()):
                pairs.setdefault(stem, (first_column, second_column))
    return pairs


def resolve_response_column(table: Table, response: str | None, notes: list[str]) -> str:
    """Return the column of responses. In a PsychoPy export it is the fullest column of keys with several values."""
    if response is not None:
        return table.resolve_column(response)
    if candidates := find_columns_by_role(table, RESPONSE):
        return candidates[0]
    key_columns = [
        column
        for column in table.columns
        if column.endswith(_PSYCHOPY_KEY_SUFFIXES) and len(table.factorize_column(column)[1]) > 1
    ]
    if key_columns:
        fullest_column = max(key_columns, key=lambda column: table.read_text(column).count())
        if len(key_columns) > 1:
            notes.append(note_response_column(column=fullest_column))
        return fullest_column
    check_role_not_empty(table, RESPONSE)
    raise InputError(
        t"{table.source}: no column of responses has a common name such as 'resp'. Set {Option('response')} to one of "
        t"{format_column_list(table)}."
    )


def resolve_dimension_columns(
    table: Table, dimensions: str | Sequence[str] | Mapping[str, Sequence[str]] | None
) -> dict[str, tuple[str, str]]:
    """Map each dimension of a conjoint experiment to the columns of its level in the first and second stimulus."""
    if isinstance(dimensions, Mapping):
        return {name: _resolve_column_pair(table, columns) for name, columns in dimensions.items()}
    pairs = find_paired_columns(table)
    pairs = {stem: columns for stem, columns in pairs.items() if table.get_column_kind(columns[0]) != "empty"}
    if dimensions is None:
        return pairs
    noun = f"pair of columns in {table.source} for"
    stems = [resolve_choice(name, pairs, noun) for name in parse_name_list(dimensions)]
    return {stem: pairs[stem] for stem in stems}


def resolve_level_columns(table: Table, stimuli: str | Sequence[str] | None) -> list[str]:
    """Return the three columns of a triad or the four of a quadruple."""
    if stimuli is None:
        columns = _find_numbered_columns(table)
    else:
        columns = [table.resolve_column(name) for name in parse_name_list(stimuli)]
    if len(set(columns)) not in (3, 4):
        raise InputError(
            t"{table.source}: name the three or four columns of levels, as in {Option('stimuli', ['s1', 's2', 's3'])}. "
            t"The columns are {format_column_list(table)}."
        )
    return columns


def _resolve_column_pair(table: Table, names: Sequence[str]) -> tuple[str, str]:
    columns = parse_name_list(names)
    if len(columns) != 2:
        raise InputError(t"{Option('dimensions')} needs two columns for each dimension, not {format_list(columns)}.")
    return table.resolve_column(columns[0]), table.resolve_column(columns[1])


def _find_numbered_columns(table: Table) -> list[str]:
    """Find the columns ``STEM1`` to ``STEM3`` or ``STEM4``. Return none if the stem is ambiguous."""
    columns_by_stem: dict[str, dict[int, str]] = {}
    for column in table.columns:
        match = re.fullmatch(r"(\D+)([1-4])", normalize_name(column))
        if match and match[1] != _GENERATED_STEM and table.get_column_kind(column) != "empty":
            columns_by_stem.setdefault(match[1], {})[int(match[2])] = column
    complete_stems = [stem for stem, columns in columns_by_stem.items() if {1, 2, 3} <= columns.keys()]
    stems = [stem for stem in _LEVEL_STEMS if stem in complete_stems][:1] or complete_stems
    if len(stems) != 1:
        return []
    return [column for _, column in sorted(columns_by_stem[stems[0]].items())]
