"""Notes: what a computation excluded, assumed or found unreliable, as a code with values.

Each area defines its notes in a `_notes` module. Readers and algorithms create them, tests and other code inspect
`Note.code` and `Note.values`, and nothing depends on the wording::

    @define_note("ratings.reversed_subjects", merge="subjects")
    def note_reversed_subjects(*, subjects: Sequence[str]) -> str:
        return f"These subjects appear to have reversed the scale: {format_list(subjects)}."
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from string.templatelib import Template
from typing import Any

from qoelab.core.formatting import format_count
from qoelab.core.messages import Message, join_messages

#: The number of sentences that a merged note retains when its definition has no `merge` parameter.
MAX_MERGED_SENTENCES = 3


class Note(Message):
    """One note. As a string it is the rendered sentence.

    Attributes
    ----------
    code : str
        The kind of note, as in ``"tables.short_rows"``.
    values : dict
        The values that the sentence reports, by name.
    """

    code: str
    values: Mapping[str, Any]
    factory: Callable[..., Note]
    merge_parameter: str | None


def define_note[**P](
    code: str, *, merge: str | None = None
) -> Callable[[Callable[P, str | Template]], Callable[P, Note]]:
    """Turn a module-level function that formats a sentence into a factory of notes with `code`.

    Parameters
    ----------
    code : str
        ``"AREA.kind"``, unique in the project.
    merge : str, optional
        A parameter that takes a sequence. Notes that differ only in it are merged by concatenating its values.
    """

    def create_factory(format_sentence: Callable[P, str | Template]) -> Callable[P, Note]:
        @functools.wraps(format_sentence)
        def create_note(*args: P.args, **kwargs: P.kwargs) -> Note:
            note = Note(format_sentence(*args, **kwargs))
            note.code = code
            note.values = inspect.signature(format_sentence).bind(*args, **kwargs).arguments
            note.factory = create_note
            note.merge_parameter = merge
            return note

        return create_note

    return create_factory


def find_note(notes: Iterable[str], code: str) -> Note | None:
    """Return the first of `notes` that has `code`, or None."""
    return next((note for note in notes if isinstance(note, Note) and note.code == code), None)


def drop_notes[N: str](notes: Iterable[N], *codes: str) -> list[N]:
    """Return `notes` without those that have one of `codes`."""
    return [note for note in notes if not (isinstance(note, Note) and note.code in codes)]


def merge_notes(notes: Iterable[str]) -> tuple[str, ...]:
    """Drop duplicates and merge the notes that share a code into one, in order of first occurrence."""
    groups: dict[str, list[Note]] = {}
    for note in dict.fromkeys(notes):
        if isinstance(note, Note):
            groups.setdefault(note.code, []).append(note)
        else:
            groups[note] = []
    return tuple(_merge_group(group) if group else key for key, group in groups.items())


def _merge_group(notes: Sequence[Note]) -> Note:
    """Merge notes that have the same code. The result has the values of the first."""
    if notes[0].merge_parameter is not None:
        notes = _concatenate_values(notes, notes[0].merge_parameter)
    if len(notes) == 1:
        return notes[0]
    sentences: list[str] = list(notes[:MAX_MERGED_SENTENCES])
    if omitted_count := len(notes) - len(sentences):
        sentences.append(f"The same applies to {format_count(omitted_count, 'further case')}.")
    merged = Note(join_messages(sentences))
    vars(merged).update(vars(notes[0]) | {"parts": merged.parts})
    return merged


def _concatenate_values(notes: Sequence[Note], parameter: str) -> list[Note]:
    """Combine the notes whose values are equal apart from `parameter`."""
    groups: dict[str, list[Note]] = {}
    for note in notes:
        other_values = {name: value for name, value in note.values.items() if name != parameter}
        groups.setdefault(repr(other_values), []).append(note)
    combined = []
    for first, *others in groups.values():
        items = list(dict.fromkeys(item for note in (first, *others) for item in note.values[parameter]))
        combined.append(first.factory(**{**first.values, parameter: items}) if others else first)
    return combined
