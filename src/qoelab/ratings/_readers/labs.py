"""Reading the lab, or test, of each vote."""

from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_label, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.roles import Role, factorize_required_column, find_columns_by_role, is_role_disabled
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.ratings._algorithms.groups import combine_ids
from qoelab.ratings._options import VoteOptions
from qoelab.ratings._readers.votes import RatingData, select_votes

MAX_LAB_COUNT = 100

_LAB = Role("lab", ("lab", "laboratory", "test lab", "test"))
#: The levels of a column ``test`` that make it a factor of one study, whose effect linking would remove.
_FACTOR_LABELS = frozenset({"pre", "post", "pretest", "posttest", "before", "after", "true", "false", "yes", "no"})


@dataclass(frozen=True, eq=False)
class Labs:
    """The lab of each vote. The first lab is the base, whose scale the scores are on."""

    column: str
    lab_ids: IntArray
    names: list[str]


def find_lab_column(table: Table, lab: str | None, options: VoteOptions) -> str | None:
    """Resolve `lab`, or by default find a column that is named after labs or tests and has no other role."""
    if lab is not None:
        return None if is_role_disabled(lab) else table.resolve_column(lab)
    column_options = (options.stimulus, options.score, options.subject, options.content)
    named_columns = {table.find_column(name) for option in column_options for name in parse_name_list(option or ())}
    for column in find_columns_by_role(table, _LAB):
        label_ids, labels = table.factorize_column(column)
        is_factor = not _FACTOR_LABELS.isdisjoint(map(normalize_label, labels))
        if column not in named_columns and 1 < len(labels) <= MAX_LAB_COUNT and label_ids.min() >= 0 and not is_factor:
            return column
    return None


def read_labs(data: RatingData, column: str, base_lab: str | None) -> Labs:
    """Read `column`, with `base_lab` first and the other labs in the order of the table."""
    row_lab_ids, names = factorize_required_column(data.table, column, "lab")
    if len(names) > MAX_LAB_COUNT:
        raise InputError(
            t"{data.table.source}, column {column!r}: there are {len(names):,} labs, and the limit is {MAX_LAB_COUNT}. "
            t"Set {Option('lab')} to another column."
        )
    base_id = 0 if base_lab is None else names.index(resolve_choice(str(base_lab), names, "lab"))
    order = [base_id, *(lab_id for lab_id in range(len(names)) if lab_id != base_id)]
    return Labs(column, np.argsort(order)[row_lab_ids][data.row_indices], [names[lab_id] for lab_id in order])


def has_common_stimuli(data: RatingData, labs: Labs) -> bool:
    """Return whether several labs rated the same stimulus."""
    return bool(combine_ids(data.votes.stimulus_ids, labs.lab_ids).max() >= data.votes.stimulus_count)


def select_lab(data: RatingData, labs: Labs, lab_id: int) -> RatingData:
    """Return the votes and the control trials of one lab."""
    lab_data = select_votes(data, labs.lab_ids == lab_id)
    if data.unfiltered_table is None:
        return lab_data
    label_ids, labels = data.unfiltered_table.factorize_column(labs.column)
    lab_name = normalize_label(labs.names[lab_id])
    is_in_lab = np.array([*(normalize_label(label) == lab_name for label in labels), False])[label_ids]
    return replace(lab_data, unfiltered_table=data.unfiltered_table.take(is_in_lab))
