"""Reads a study file and its stimuli into a design, and collects every fault that it finds."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count, format_list
from qoelab.core.identifiers import normalize_name
from qoelab.core.io.config import load_config
from qoelab.core.io.files import FilePath
from qoelab.core.validation import resolve_choice
from qoelab.study._algorithms.anchors import ANCHOR_CUTOFFS_HZ
from qoelab.study._algorithms.design import KnownAnswer, Question, Stimulus, StudyDesign
from qoelab.study._notes import note_scaled_stimuli
from qoelab.study._options import CHOICE_METHODS, REFERENCE_METHODS, STUDY_FILE_NAME
from qoelab.study._options.config import (
    MAX_MUSHRA_SIGNAL_COUNT,
    ONSET_COLUMNS,
    CheckConfig,
    QuestionConfig,
    StudyConfig,
)
from qoelab.study._readers.media import SourceFile, inspect_source
from qoelab.study._readers.stimuli import ListedStimulus, list_stimuli, read_levels

_MAX_REPORTED_FAULT_COUNT = 20
_FILES_PER_TRIAL = {"acr": 1, "acr-hr": 1, "mlds": 3}


@dataclass(frozen=True)
class StudyFile:
    """A validated study file and the locations that it implies."""

    path: Path
    config: StudyConfig

    @property
    def database_path(self) -> Path:
        """The SQLite database of the answers."""
        return self.path.parent / (self.config.database or f"{self.path.stem}.db")

    @property
    def media_directory(self) -> Path:
        """The cache of prepared media."""
        return self.path.with_suffix(".media")


@dataclass(frozen=True)
class MediaRecipe:
    """How the file that is served is made from a source file."""

    source: SourceFile
    size: tuple[int, int] = (0, 0)
    codec: str = ""
    lowpass_hz: int | None = None
    overlay_text: str | None = None

    @property
    def key(self) -> str:
        """A digest of all that determines the prepared file. The design stores it, so it must not change."""
        parts = [self.source.digest, *self.size, self.codec, self.lowpass_hz, self.overlay_text]
        return hashlib.sha256("|".join(map(str, parts)).encode()).hexdigest()[:32]


def read_study_file(source: FilePath) -> StudyFile:
    """Read the study file `source`, or the ``study.toml`` in the directory `source`."""
    path = Path(source) / STUDY_FILE_NAME if Path(source).is_dir() else Path(source)
    return StudyFile(path, load_config(path, StudyConfig, "study file"))


def raise_faults(path: Path, faults: Sequence[str]) -> None:
    """Raise one `InputError` that lists `faults`, if there are any."""
    faults = list(dict.fromkeys(faults))
    if len(faults) == 1:
        raise InputError(f"{path}: {faults[0]}")
    if faults:
        numbered_faults = [f"({number}) {fault}" for number, fault in enumerate(faults[:_MAX_REPORTED_FAULT_COUNT], 1)]
        raise InputError(f"{path} has {len(faults):,} faults. {' '.join(numbered_faults)}")


def read_design(study_file: StudyFile, notes: list[str]) -> tuple[StudyDesign, list[MediaRecipe | None]]:
    """Return the design, and for each of its stimuli the recipe of its media file; None for a live task."""
    builder = _DesignBuilder(study_file, notes)
    design = builder.build_design()
    raise_faults(study_file.path, builder.faults)
    return design, builder.recipes


class _DesignBuilder:
    """Accumulates the stimuli of a study. A fault is recorded instead of raised, so that one run reports all."""

    def __init__(self, study_file: StudyFile, notes: list[str]) -> None:
        self.faults = study_file.config.find_faults()
        self.recipes: list[MediaRecipe | None] = []
        self._config = study_file.config
        self._directory = study_file.path.parent
        self._notes = notes
        self._stimuli: list[Stimulus] = []
        self._dimensions: tuple[str, ...] = ()

    def build_design(self) -> StudyDesign:
        config = self._config
        with self._record_fault():
            self._add_listed_stimuli()
        known_answers = []
        for kind, checks in (("gold", config.gold), ("trap", config.traps)):
            for number, check in enumerate(checks, start=1):
                with self._record_fault(f"{'gold' if kind == 'gold' else 'traps'}[{number}]: "):
                    stimuli = self._add_check_stimuli(f"{kind}{number}", check, can_generate=kind == "trap")
                    known_answers.append(
                        KnownAnswer(kind="gold" if kind == "gold" else "trap", stimuli=stimuli, answer=check.answer)
                    )
        questions = []
        for question in config.questions:
            with self._record_fault(f"question {question.name}: "):
                questions.append(self._build_question(question))
        return StudyDesign(
            method=config.method,
            points=config.design.points,
            stimuli=tuple(self._stimuli),
            dimensions=self._dimensions,
            known_answers=tuple(known_answers),
            questions=tuple(questions),
            repeats=config.design.repeats,
            trials_per_subject=config.design.trials_per_subject,
            adaptive=config.design.adaptive,
            pause_s=config.media.pause_s,
        )

    @contextmanager
    def _record_fault(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.faults.append(f"{prefix}{error}")

    def _add_stimulus(self, stimulus: Stimulus, recipe: MediaRecipe | None) -> int:
        if recipe is not None:
            stimulus = replace(stimulus, media_kind=recipe.source.kind, media_key=recipe.key)
        self._stimuli.append(stimulus)
        self.recipes.append(recipe)
        return len(self._stimuli) - 1

    def _build_recipe(self, source: SourceFile, default_size: tuple[int, int]) -> MediaRecipe:
        if source.kind == "audio":
            return MediaRecipe(source)
        width, height = map(int, self._config.media.size.split("x")) if self._config.media.size else default_size
        # A source of another shape is fitted into that size instead of being stretched.
        scale = min(width / source.size[0], height / source.size[1])
        if not math.isclose(source.size[0] / source.size[1], width / height, rel_tol=0.02):
            width, height = (max(2, round(length * scale)) for length in source.size)
        return MediaRecipe(source, (width, height), self._config.media.codec if source.kind == "video" else "")

    def _add_listed_stimuli(self) -> None:
        if self._config.stimuli is None:
            return
        entries = list_stimuli(self._config.stimuli, self._directory, self._notes)
        sources = self._inspect_sources(entries)
        with self._record_fault():
            entries = self._assign_roles_and_levels(entries)
        largest_sizes: dict[str, tuple[int, int]] = {}
        for entry, source in zip(entries, sources, strict=True):
            content = entry.stimulus.content
            largest_sizes[content] = max(
                largest_sizes.get(content, (0, 0)), source.size if source else (0, 0), key=math.prod
            )
        for entry, source in zip(entries, sources, strict=True):
            recipe = self._build_recipe(source, largest_sizes[entry.stimulus.content]) if source else None
            self._add_stimulus(entry.stimulus, recipe)
        resized_names = [
            stimulus.name
            for stimulus, recipe in zip(self._stimuli, self.recipes, strict=True)
            if recipe and recipe.size != recipe.source.size
        ]
        if resized_names and self._config.media.size is None:
            self._notes.append(note_scaled_stimuli(stimuli=resized_names))
        self._check_contents()
        if self._config.method == "mushra":
            self._add_anchors()

    def _inspect_sources(self, entries: Sequence[ListedStimulus]) -> list[SourceFile | None]:
        sources: list[SourceFile | None] = [None] * len(entries)
        for index, entry in enumerate(entries):
            with self._record_fault():
                sources[index] = inspect_source(entry.path) if entry.path else None
        method = self._config.method
        examples = {source.kind: source.path.name for source in sources if source}
        if len(examples) > 1:
            kinds = format_list(f"{kind} ({file_name})" for kind, file_name in examples.items())
            self.faults.append(f"The stimuli mix {kinds}. A study has one kind.")
        if method == "mushra" and examples.keys() - {"audio"}:
            self.faults.append("MUSHRA is a listening test, and takes sound files only.")
        if entries[0].path is None and method not in ("acr", "questionnaire"):
            self.faults.append(f"{method} needs media. Give the table of stimuli a column 'file'.")
        return sources

    def _assign_roles_and_levels(self, entries: list[ListedStimulus]) -> list[ListedStimulus]:
        config = self._config
        stimuli = [entry.stimulus for entry in entries]
        if config.design.training_content is not None:
            contents = dict.fromkeys(stimulus.content for stimulus in stimuli)
            content = resolve_choice(
                config.design.training_content, contents, "content for design.training_content called"
            )
            if len(contents) == 1:
                raise InputError("design.training_content leaves no content for the test.")
            stimuli = [replace(item, role="training") if item.content == content else item for item in stimuli]
        if config.method in ("mlds", "mlcm") and config.stimuli is not None:
            dimensions = config.stimuli.dimensions or (["condition"] if config.method == "mlds" else [])
            if (len(dimensions) > 1) != (config.method == "mlcm"):
                raise InputError("stimuli.dimensions needs one column or pattern field for mlds, and several for mlcm.")
            dimension_keys = set(map(normalize_name, dimensions))
            if unused_keys := [key for key in config.stimuli.levels if normalize_name(key) not in dimension_keys]:
                raise InputError(
                    f"stimuli.levels has {format_list(unused_keys)}, but stimuli.dimensions is "
                    f"{format_list(dimensions)}. Use the same names in both."
                )
            levels = zip(
                *(read_levels(stimuli, dimension, config.stimuli.levels) for dimension in dimensions), strict=True
            )
            stimuli = [replace(item, levels=item_levels) for item, item_levels in zip(stimuli, levels, strict=True)]
            self._dimensions = tuple(dimensions)
        return [replace(entry, stimulus=stimulus) for entry, stimulus in zip(entries, stimuli, strict=True)]

    def _check_contents(self) -> None:
        """Record the contents that lack a reference, enough stimuli to compare, or a combination of levels."""
        method = self._config.method
        groups: dict[str, list[Stimulus]] = {}
        for stimulus in self._stimuli:
            groups.setdefault(stimulus.content, []).append(stimulus)
        advice = "stimuli.pattern, or the table's columns, say which content and condition a stimulus has."
        unreferenced = [name for name, group in groups.items() if sum(item.is_reference for item in group) != 1]
        if method in REFERENCE_METHODS and unreferenced:
            self.faults.append(
                f"{method} needs exactly one reference for each content, unlike {format_list(unreferenced)}. Set "
                f"stimuli.reference to its condition. {advice}"
            )
        min_count = 4 if method == "mlds" else 2
        small = [name for name, group in groups.items() if len(group) < min_count]
        if method in CHOICE_METHODS and small:
            self.faults.append(
                f"{method} needs {min_count} stimuli or more of each content, unlike {format_list(small)}. {advice}"
            )
        ambiguous = [
            name for name, group in groups.items() if len({item.condition or item.name for item in group}) < len(group)
        ]
        if method == "pairs" and ambiguous:
            self.faults.append(f"Several stimuli of {format_list(ambiguous)} have the same condition. {advice}")
        level_counts = [len(set(levels)) for levels in zip(*(item.levels for item in self._stimuli), strict=True)]
        cell_count = math.prod(level_counts)
        incomplete = [
            name
            for name, group in groups.items()
            if not len(group) == len({item.levels for item in group}) == cell_count
        ]
        if level_counts and (incomplete or min(level_counts) < 2):
            self.faults.append(
                f"Each content needs one stimulus for each of the {cell_count} combinations of levels, and each "
                f"dimension two levels or more. Check {format_list(incomplete or self._dimensions)}."
            )

    def _add_anchors(self) -> None:
        """Add the low-pass anchors of each reference, unless the study has stimuli with their condition names."""
        for reference, recipe in list(zip(self._stimuli, self.recipes, strict=True)):
            if not reference.is_reference or recipe is None:
                continue
            conditions = {stimulus.condition for stimulus in self._stimuli if stimulus.content == reference.content}
            for condition, cutoff_hz in ANCHOR_CUTOFFS_HZ.items():
                if condition not in conditions:
                    name = f"{reference.content}_{condition}"
                    anchor = Stimulus(name=name, content=reference.content, condition=condition, role=reference.role)
                    self._add_stimulus(anchor, replace(recipe, lowpass_hz=cutoff_hz))
            signal_count = sum(stimulus.content == reference.content for stimulus in self._stimuli)
            if signal_count > MAX_MUSHRA_SIGNAL_COUNT:
                self.faults.append(
                    f"{reference.content} has {signal_count} signals with its hidden reference and anchors, and MUSHRA "
                    f"allows {MAX_MUSHRA_SIGNAL_COUNT}. Remove conditions."
                )

    def _add_check_stimuli(self, name: str, check: CheckConfig, *, can_generate: bool) -> tuple[int, ...]:
        file_count = _FILES_PER_TRIAL.get(self._config.method, 2)
        test_recipes = [recipe for recipe in self.recipes if recipe is not None]
        if not test_recipes or check.answer not in self._config.response_values:
            if not self.faults:
                raise InputError("a study without media takes no gold or trap trials.")
            return ()
        kind = test_recipes[0].source.kind
        if not check.files and can_generate and kind != "audio":
            recipe = test_recipes[len(self._stimuli) % len(test_recipes)]
            recipes = [recipe] * (file_count - 1) + [replace(recipe, overlay_text=self._format_trap_text(check.answer))]
        elif len(check.files) == file_count:
            sources = [inspect_source(self._directory / file_name) for file_name in check.files]
            if any(source.kind != kind for source in sources):
                raise InputError(f"files must be {kind}, like the stimuli.")
            size = max((source.size for source in sources), key=math.prod)
            recipes = [self._build_recipe(source, size) for source in sources]
        else:
            raise InputError(f"files needs {format_count(file_count, 'file')}, in the order of presentation.")
        return tuple(
            self._add_stimulus(Stimulus(name=f"{name}_{number}", content=name, role="check"), recipe)
            for number, recipe in enumerate(recipes, start=1)
        )

    def _format_trap_text(self, answer: int) -> str:
        labels = dict(zip(self._config.response_values, self._config.response_labels, strict=False))
        return self._config.text.trap.replace("{answer}", labels.get(answer) or str(answer))

    def _list_trial_columns(self) -> set[str]:
        """Return the normalized names of the exported columns that depend on the stimuli."""
        columns = list(self._stimuli[0].attributes) if self._stimuli else []
        if self._config.method == "mlds":
            columns += ["s1", "s2", "s3"]
        elif self._config.method == "mlcm":
            columns += [f"{dimension}_{number}" for dimension in self._dimensions for number in (1, 2)]
        return set(map(normalize_name, columns))

    def _build_question(self, config: QuestionConfig) -> Question:
        when = self._config.get_question_time(config)
        column_keys = self._list_trial_columns() | (ONSET_COLUMNS if when == "trial" else frozenset())
        if normalize_name(config.name) in column_keys:
            raise InputError(f"the export has its own column {config.name!r}. Choose another name.")
        stimulus_index = None
        if config.file is not None:
            source = inspect_source(self._directory / config.file)
            recipe = MediaRecipe(source, source.size, self._config.media.codec if source.kind == "video" else "")
            stimulus = Stimulus(name=f"question_{config.name}", content=config.name, role="question")
            stimulus_index = self._add_stimulus(stimulus, recipe)
        return Question(
            name=config.name,
            when=when,
            type=config.type,
            labels=() if config.type == "text" else tuple(config.labels),
            is_required=config.required,
            accepted_values=tuple(config.labels.index(label) + 1 for label in config.accept or ()) or None,
            stimulus=stimulus_index,
        )
