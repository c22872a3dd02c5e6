"""Reads which rows are trials, which alternative was chosen in each, and by whom."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, normalize_name, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.numbers import is_missing, parse_number
from qoelab.core.tables.roles import SUBJECT, Role, factorize_required_column, read_counts, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.scaling._algorithms.scale_model import Responses
from qoelab.scaling._notes import note_binary_coding, note_count_column, note_excluded_rows
from qoelab.scaling._options import LevelOrder, ResponseOptions

COUNT = Role("count", ("count", "counts", "n trials"))
ADAPTIVE = Role("adaptive", ("adaptive", "is adaptive"))
TIE_CODES = frozenset(
    {"0.5", "tie", "tied", "draw", "equal", "same", "=", "both", "neither", "no preference", "no difference"}
)

_POSITION_CODES = {"first": 1.0, "second": 0.0, "a": 1.0, "b": 0.0}
_BOOLEAN_CODES = {"1": 1.0, "0": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
#: The normalized names of response columns whose coding is documented or evident, and needs no note.
_SELF_EXPLANATORY_NAMES = frozenset({"resp", "achosen", "isaselected", "firstchosen"})
#: A column with more distinct numbers than this holds counts or ratings, not choices.
_MAX_CHOICE_CODE_COUNT = 4
#: A "count" column that increases by 1 in this fraction of its rows numbers the trials.
_MIN_COUNTER_FRACTION = 0.8
_MIN_COUNTER_LENGTH = 6


def normalize_code(label: str) -> str:
    """Return a key for a response or level that equates ``1.0`` with ``1``, and ``['left']`` with ``left``."""
    number = parse_number(label)
    return f"{number.value:.15g}" if number else normalize_label(label).strip("[]'\"")


def drop_incomplete_rows(
    table: Table,
    stimulus_columns: Sequence[str],
    response_column: str | None,
    notes: list[str],
    levels: LevelOrder | Mapping[str, LevelOrder] | None = None,
    ties: Sequence[str] = (),
) -> Table:
    """Drop the rows that lack a stimulus or a response. A label in `levels` or `ties` never counts as missing."""
    level_lists = levels.values() if isinstance(levels, Mapping) else [levels or ()]
    level_keys = {normalize_label(level) for level_list in level_lists for level in parse_name_list(level_list)}
    lacks_stimulus = np.array([_find_missing_stimuli(table, column, level_keys) for column in stimulus_columns])
    lacks_all_stimuli = lacks_stimulus.all(axis=0)
    lacks_any_stimulus = lacks_stimulus.any(axis=0)
    lacks_response = np.zeros(len(table), dtype=bool)
    if response_column is not None:
        table = apply_missing_codes(table, [response_column])
        response_keys = level_keys.union(map(normalize_label, ties))
        lacks_response = _find_missing_responses(table, response_column, stimulus_columns, response_keys)

    exclusions = {
        "not a trial": lacks_all_stimuli,
        "a stimulus is missing": lacks_any_stimulus & ~lacks_all_stimuli,
        "no response": lacks_response & ~lacks_any_stimulus,
    }
    for reason, is_excluded in exclusions.items():
        if is_excluded.any():
            notes.append(note_excluded_rows(reason=reason, rows=table.rows[is_excluded].tolist()))
    is_complete = ~(lacks_any_stimulus | lacks_response)
    if not is_complete.any():
        raise InputError(
            f"{table.source}: no row has both its stimuli and a response. Check {format_list(stimulus_columns)}."
        )
    return table if is_complete.all() else table.take(is_complete)


def read_choices(
    table: Table, column: str, options: ResponseOptions, notes: list[str], *, one_means_first: bool = True
) -> FloatArray:
    """Decode `column` to 1 where the first alternative was chosen, 0 for the second, and 0.5 for a tie."""
    label_ids, labels = table.factorize_column(column)
    codes = [normalize_code(label) for label in labels]
    frequency_order = np.argsort(-np.bincount(label_ids), kind="stable")
    named_ties = set(map(normalize_code, options.list_ties()))
    choice_codes = [codes[index] for index in frequency_order if codes[index] not in TIE_CODES | named_ties]
    if options.first is not None or options.second is not None:
        coding = _build_explicit_coding(table, column, options, choice_codes)
    else:
        coding = _infer_coding(table, column, choice_codes, one_means_first, notes)
    chosen_labels = [label for label, code in zip(labels, codes, strict=True) if code in coding.keys() - named_ties]
    coding = dict.fromkeys(TIE_CODES, 0.5) | coding | dict.fromkeys(named_ties, 0.5)
    for label_id, (label, code) in enumerate(zip(labels, codes, strict=True)):
        if code not in coding:
            location = table.format_cell_location(column, int(np.argmax(label_ids == label_id)))
            raise InputError(
                t"{location}: {label!r} is neither of the two responses, {format_list(map(repr, chosen_labels))}. "
                t"Correct the cell, or set {Option('tie', [*options.list_ties(), label])} if it is a tie, "
                t"{Option('missing', [label], 'open_table')} to leave it out, or {Option('first')} and "
                t"{Option('second')} if those two are wrong."
            )
    choices: FloatArray = np.array([coding[code] for code in codes])[label_ids]
    return choices


def build_responses(table: Table, first_chosen: FloatArray, options: ResponseOptions, notes: list[str]) -> Responses:
    """Combine the choices with the observer and the trial count of each row of `table`."""
    weights = _read_weights(table, options.count, notes)
    subject_column = resolve_role_column(table, SUBJECT, options.subject)
    if subject_column is None:
        subject_ids: IntArray = np.zeros(len(table), dtype=np.intp)
        subject_names = [""]
    else:
        subject_ids, subject_names = factorize_required_column(table, subject_column, "subject")
    return Responses(first_chosen, weights, subject_ids, table.rows, subject_names, table.source)


def has_adaptive_trials(table: Table) -> bool:
    """Test whether a Boolean column `adaptive` marks any trial as chosen from earlier responses."""
    column = resolve_role_column(table, ADAPTIVE)
    if column is None:
        return False
    flags = [_BOOLEAN_CODES.get(normalize_code(label)) for label in table.factorize_column(column)[1]]
    return None not in flags and any(flags)


def _find_missing_cells(table: Table, column: str, level_keys: Collection[str]) -> tuple[BoolArray, BoolArray]:
    """Return whether each cell is empty, and whether it has a missing-value word such as ``NA``."""
    label_ids, labels = table.factorize_column(column)
    is_missing_word = [is_missing(label) and normalize_label(label) not in level_keys for label in labels]
    return label_ids < 0, np.array([*is_missing_word, False])[label_ids]


def _find_missing_stimuli(table: Table, column: str, level_keys: Collection[str]) -> BoolArray:
    """Find the rows without a stimulus. Among words, ``NA`` or ``None`` is the name of one."""
    is_empty, has_missing_word = _find_missing_cells(table, column, level_keys)
    if has_missing_word.any() and table.get_column_kind(column) == "number":
        return is_empty | has_missing_word
    return is_empty


def _find_missing_responses(
    table: Table, column: str, stimulus_columns: Sequence[str], level_keys: Collection[str]
) -> BoolArray:
    """Find the rows without a response. ``None`` is a response if it names an item of its row."""
    is_empty, has_missing_word = _find_missing_cells(table, column, level_keys)
    lacks_response = is_empty | has_missing_word
    if lacks_response.any():
        label_ids, _ = table.factorize_columns([column, *stimulus_columns])
        lacks_response &= (label_ids[:, :1] != label_ids[:, 1:]).all(axis=1)
    return lacks_response


def _build_explicit_coding(
    table: Table, column: str, options: ResponseOptions, choice_codes: Sequence[str]
) -> dict[str, float]:
    """Map the codes in `options` to 1 and 0. If only one is set, the most frequent other code is its opposite."""
    _, labels = table.factorize_column(column)
    explicit_codes = [(options.first, 1.0), (options.second, 0.0)]
    coding = {normalize_code(str(code)): value for code, value in explicit_codes if code is not None}
    if absent_codes := coding.keys() - set(map(normalize_code, labels)):
        raise InputError(
            f"{table.source}, column {column!r}: no response is {min(absent_codes)!r}. They are {format_list(labels)}."
        )
    if coding.keys() & set(map(normalize_code, options.list_ties())):
        raise InputError(t"{Option('tie')} names the same response as {Option('first')} or {Option('second')}.")
    if len(coding) == 2:
        return coding
    if options.first is not None and options.second is not None:
        raise InputError(t"{Option('first')} and {Option('second')} name the same response. Give each its own.")
    other_codes = [code for code in choice_codes if code not in coding]
    opposite_value = 0.0 if options.first is not None else 1.0
    return coding | dict.fromkeys(other_codes[:1], opposite_value)


def _infer_coding(
    table: Table, column: str, choice_codes: Sequence[str], one_means_first: bool, notes: list[str]
) -> dict[str, float]:
    """Recognize the coding from the two most frequent codes."""
    frequent_codes = set(choice_codes[:2])
    if frequent_codes <= _POSITION_CODES.keys():
        return _POSITION_CODES
    if frequent_codes <= _BOOLEAN_CODES.keys():
        if normalize_name(column) not in _SELF_EXPLANATORY_NAMES:
            notes.append(note_binary_coding(column=column, position="first" if one_means_first else "second"))
        return {code: value if one_means_first else 1 - value for code, value in _BOOLEAN_CODES.items()}
    _, labels = table.factorize_column(column)
    if len(choice_codes) > _MAX_CHOICE_CODE_COUNT and all(map(parse_number, labels)):
        raise InputError(
            f"{table.source}, column {column!r}: it holds {format_list(labels)}, not single choices. Give one row for "
            "each trial; or one for each response, with a column count; or, for pairs, the columns wins_a and wins_b."
        )
    raise InputError(
        t"{table.source}, column {column!r}: the responses are {format_list(map(repr, labels))}. Say which means that "
        t"the first was chosen, as in {Option('first', min(frequent_codes))}."
    )


def _read_weights(table: Table, count: str | None, notes: list[str]) -> FloatArray:
    column = resolve_role_column(table, COUNT, count)
    if column is None:
        return np.ones(len(table))
    weights = read_counts(table, column)
    if count is None:
        if len(weights) >= _MIN_COUNTER_LENGTH and np.mean(np.diff(weights) == 1) > _MIN_COUNTER_FRACTION:
            return np.ones(len(table))
        notes.append(note_count_column(column=column))
    if not weights.any():
        raise InputError(f"{table.source}, column {column!r}: every count is 0, so there is no trial.")
    return weights
