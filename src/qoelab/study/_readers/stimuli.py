"""Lists the stimuli of a study from a directory or a table."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import build_natural_sort_key, normalize_label, normalize_name
from qoelab.core.tables.read import open_table
from qoelab.core.tables.roles import CONDITION, CONTENT, Role, factorize_required_column, resolve_role_columns
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.study._algorithms.design import Stimulus
from qoelab.study._notes import note_ignored_files
from qoelab.study._options.config import ONSET_COLUMNS, RESERVED_COLUMNS, StimuliConfig
from qoelab.study._readers.media import MEDIA_SUFFIXES

MAX_STIMULUS_COUNT = 50_000

#: The condition names that mark a reference if the study file names none.
_REFERENCE_CONDITIONS = ("original", "reference", "ref", "source", "src", "orig")
_DEFAULT_PATTERNS = ("{content}/{condition}", "{content}_{condition}")
#: A default pattern is confirmed if the stimuli fill this fraction of all combinations of content and condition.
_MIN_CROSSED_FRACTION = 0.5
#: Files that commonly lie beside stimuli, and are skipped without a note.
_NON_MEDIA_SUFFIXES = frozenset(
    {"", ".csv", ".db", ".db-shm", ".db-wal", ".html", ".ini", ".json", ".lav", ".lock", ".log", ".md", ".toml", ".txt"}
)


@dataclass(frozen=True)
class ListedStimulus:
    """A stimulus and its source file, if it has one."""

    stimulus: Stimulus
    path: Path | None


def _has_file_names(table: Table, column: str) -> bool:
    return any(Path(name).suffix.lower() in MEDIA_SUFFIXES for name in table.factorize_column(column)[1])


_FILE = Role(
    "file",
    ("file", "filename", "path", "received", "distorted", "stimulus", "clip", "video", "audio", "image"),
    _has_file_names,
)
_NAME = Role("stimulus", ("stimulus", "pvs", "task"))
_PROMPT = Role("prompt", ("prompt", "instruction", "instructions"))
_REFERENCE_FLAG = Role("is_reference", ("is reference", "is ref", "hidden reference"))
_CONTENT = replace(CONTENT, aliases=tuple(alias for alias in CONTENT.aliases if not alias.startswith("ref")))


def list_stimuli(config: StimuliConfig, base_directory: Path, notes: list[str]) -> list[ListedStimulus]:
    """List the stimuli in the natural order of their names, with their references and levels marked."""
    if config.table is not None:
        entries = _read_table(base_directory / config.table, notes)
    else:
        entries = _scan_directory(base_directory / (config.directory or ""), config.pattern, notes)
    if len(entries) > MAX_STIMULUS_COUNT:
        raise InputError(f"There are {len(entries):,} stimuli, and a study may have {MAX_STIMULUS_COUNT:,}.")
    names = pd.Series([normalize_label(entry.stimulus.name) for entry in entries])
    if names.duplicated().any():
        duplicates = format_list(entries[index].stimulus.name for index in names.index[names.duplicated()])
        raise InputError(f"Several stimuli are named {duplicates}. Give each its own name.")
    entries.sort(key=lambda entry: build_natural_sort_key(entry.stimulus.name))
    stimuli = _mark_references([entry.stimulus for entry in entries], config.reference)
    return [replace(entry, stimulus=stimulus) for entry, stimulus in zip(entries, stimuli, strict=True)]


def read_levels(stimuli: Sequence[Stimulus], dimension: str, orders: Mapping[str, list[str]]) -> list[float]:
    """Return each stimulus's level of `dimension`: its number, or the rank from 1 of a word."""
    columns = [{"condition": stimulus.condition, **stimulus.attributes} for stimulus in stimuli]
    column = dimension if normalize_name(dimension) == "condition" else _name_attribute(dimension)
    column = resolve_choice(column, columns[0], "column or pattern field for stimuli.dimensions called")
    values = [attributes[column] for attributes in columns]
    if None in values:
        raise InputError(f"The stimulus {stimuli[values.index(None)].name} has no {column}. Fill it in.")
    labels = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values]
    order = {normalize_name(name): order for name, order in orders.items()}.get(normalize_name(dimension))
    if order is None:
        numbers = pd.to_numeric(pd.Series(labels), errors="coerce")
        if numbers.notna().all():
            return numbers.astype(float).tolist()
        order = sorted(set(labels), key=build_natural_sort_key)
        if len({re.sub(r"[\d.]+", "", label) for label in order}) > 1:
            raise InputError(
                f"The order of the {dimension} levels {format_list(order)} is not known. List them from low to high, "
                f'as in stimuli.levels.{dimension} = ["low", "high"].'
            )
    if unlisted_labels := sorted(set(labels) - set(order)):
        raise InputError(f"stimuli.levels.{dimension} lacks {format_list(unlisted_labels)}. Add them.")
    return [float(order.index(label) + 1) for label in labels]


def _name_attribute(name: str) -> str:
    """Return the exported column of the pattern field or table column `name`. A reserved name gets a prefix."""
    return f"stimulus_{name}" if normalize_name(name) in RESERVED_COLUMNS | ONSET_COLUMNS else name


def _scan_directory(directory: Path, pattern: str | None, notes: list[str]) -> list[ListedStimulus]:
    if not directory.is_dir():
        raise InputError(f"stimuli.directory: there is no directory {directory}. It is relative to the study file.")
    visible_paths = [
        path
        for path in sorted(directory.rglob("*"))
        if not any(part[0] == "." for part in path.relative_to(directory).parts) and not path.is_dir()
    ]
    paths = [path for path in visible_paths if path.suffix.lower() in MEDIA_SUFFIXES]
    known_suffixes = MEDIA_SUFFIXES | _NON_MEDIA_SUFFIXES
    if ignored_names := [path.name for path in visible_paths if path.suffix.lower() not in known_suffixes]:
        notes.append(note_ignored_files(files=ignored_names))
    if not paths:
        raise InputError(f"stimuli.directory: {directory} has no clip, sound or image.")
    names = [path.relative_to(directory).with_suffix("").as_posix() for path in paths]
    fields = _infer_fields(names) if pattern is None else _match_pattern(names, pattern)
    return [
        ListedStimulus(_build_stimulus(name, name_fields), path)
        for name, name_fields, path in zip(names, fields, paths, strict=True)
    ]


def _build_stimulus(name: str, fields: dict[str, str]) -> Stimulus:
    """Build a stimulus from the fields of its file name. Fields other than the content form the condition."""
    factors = {key: value for key, value in fields.items() if key != "content"}
    return Stimulus(
        name=name,
        content=fields.get("content", "all"),
        condition=factors.get("condition") or "_".join(factors.values()) or None,
        attributes={_name_attribute(key): value for key, value in factors.items() if key != "condition"},
    )


def _infer_fields(names: Sequence[str]) -> list[dict[str, str]]:
    """Split the names into content and condition if that gives a crossed design. Otherwise each is its own content."""
    for pattern in _DEFAULT_PATTERNS:
        fields = _find_best_split(names, pattern)
        if None not in fields:
            splits = [split for split in fields if split is not None]
            if len(names) >= _MIN_CROSSED_FRACTION * _count_combinations(splits):
                return splits
    return [{"content": name} for name in names]


def _match_pattern(names: Sequence[str], pattern: str) -> list[dict[str, str]]:
    field_names = re.findall(r"\{(.*?)\}", pattern)
    if (
        not field_names
        or len(set(map(str.lower, field_names))) < len(field_names)
        or not all(map(str.isidentifier, field_names))
    ):
        raise InputError(
            f'stimuli.pattern needs distinct names in braces, as in "{{content}}_{{condition}}", not {pattern!r}.'
        )
    # A field such as {Content} has its role in any letter case.
    role_pattern = re.sub(r"(?i)\{(content|condition)\}", lambda match: match[0].lower(), pattern)
    fields = _find_best_split(names, role_pattern)
    if unmatched_names := [name for name, split in zip(names, fields, strict=True) if split is None]:
        raise InputError(
            f"stimuli.pattern {pattern!r} does not match {format_list(unmatched_names)}. It describes a file's name "
            "without the extension."
        )
    return [split for split in fields if split is not None]


def _find_best_split(names: Sequence[str], pattern: str) -> list[dict[str, str] | None]:
    """Match `pattern` with short and with long leading fields, and keep the match with fewer combinations of values."""
    candidates = []
    for quantifier in ("+?", "+"):
        parts = re.split(r"\{(\w+)\}", pattern)
        regex = "".join(
            f"(?P<{part}>.{quantifier})" if index % 2 else re.escape(part) for index, part in enumerate(parts)
        )
        matches = [re.fullmatch(regex, name) for name in names]
        candidates.append([match.groupdict() if match else None for match in matches])
    return min(candidates, key=lambda splits: _count_combinations([split for split in splits if split is not None]))


def _count_combinations(splits: Sequence[Mapping[str, str]]) -> int:
    return math.prod(pd.DataFrame(splits).nunique().tolist())


def _read_table(path: Path, notes: list[str]) -> list[ListedStimulus]:
    table = open_table(path)
    notes += table.notes
    columns = resolve_role_columns(table, (_FILE, _NAME, _CONTENT, CONDITION, _PROMPT, _REFERENCE_FLAG))
    if not columns.keys() & {"file", "stimulus", "condition"}:
        raise InputError(
            f"{path} needs a column 'file' of media files, or for live tasks a column 'stimulus' or 'condition'. Its "
            f"columns are {format_list(table.columns, max_items=20)}."
        )
    labels = {}
    for role in columns.keys() & {"file", "stimulus", "content", "condition"}:
        factorize_required_column(table, columns[role], role)
        labels[role] = table.read_text(columns[role]).tolist() if role == "file" else _read_labels(table, columns[role])
    prompts = table.read_text(columns["prompt"]).fillna("") if "prompt" in columns else None
    flags = table.read_text(columns["is_reference"]).fillna("") if "is_reference" in columns else None
    attribute_columns = [column for column in table.columns if column not in columns.values()]
    attributes = table.to_frame(attribute_columns)

    entries = []
    for index in range(len(table)):
        row = {role: values[index] for role, values in labels.items()}
        file_name = row["file"].replace("\\", "/") if "file" in row else None
        key_name = "_".join(row[role] for role in ("content", "condition") if role in row)
        name = row.get("stimulus") or (Path(file_name).with_suffix("").as_posix() if file_name else key_name)
        stimulus = Stimulus(
            name=name,
            content=row.get("content", "all"),
            condition=row.get("condition"),
            is_reference=flags is not None and normalize_label(flags.iloc[index]) in ("1", "true", "yes", "x"),
            attributes={
                _name_attribute(column): _convert_cell(attributes[column].iloc[index]) for column in attribute_columns
            },
            prompt="" if prompts is None else prompts.iloc[index],
        )
        entries.append(ListedStimulus(stimulus, path.parent / file_name if file_name else None))
    return entries


def _read_labels(table: Table, column: str) -> list[str]:
    label_ids, labels = table.factorize_column(column)
    return [labels[label_id] for label_id in label_ids]


def _convert_cell(value: str | float) -> str | float | None:
    if pd.isna(value):
        return None
    return value if isinstance(value, str) else float(value)


def _mark_references(stimuli: list[Stimulus], reference: str | None) -> list[Stimulus]:
    conditions = dict.fromkeys(stimulus.condition for stimulus in stimuli if stimulus.condition is not None)
    if reference is not None:
        reference_conditions = [resolve_choice(reference, conditions, "condition for stimuli.reference called")]
    elif any(stimulus.is_reference for stimulus in stimuli):
        return stimuli
    else:
        reference_conditions = [
            condition for condition in conditions if normalize_label(condition) in _REFERENCE_CONDITIONS
        ]
    return [replace(stimulus, is_reference=stimulus.condition in reference_conditions) for stimulus in stimuli]
