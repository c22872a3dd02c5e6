"""The design of a study: everything that gives a stored answer its meaning.

The database holds a `StudyDesign` as JSON, so its field names are part of the database format. Trials refer to stimuli
by their index in `StudyDesign.stimuli`.
"""

from dataclasses import dataclass, field, fields
from typing import Literal

from qoelab.study._options import Method
from qoelab.study._options.config import QuestionTime, QuestionType

type MediaKind = Literal["video", "audio", "image"]
#: A stimulus is rated in the test, or serves only the training, a gold or trap trial, or a question.
type StimulusRole = Literal["test", "training", "check", "question"]
type TrialKind = Literal["start", "training", "discarded", "test", "gold", "trap", "end"]


@dataclass(frozen=True, kw_only=True)
class Stimulus:
    """One clip, sound, image or live task."""

    name: str
    content: str
    condition: str | None = None
    role: StimulusRole = "test"
    is_reference: bool = False
    attributes: dict[str, str | float | None] = field(default_factory=dict)  #: further columns for the export
    levels: tuple[float, ...] = ()  #: for each dimension, the numeric level or the rank of a word
    prompt: str = ""
    media_kind: MediaKind | None = None
    media_key: str | None = None  #: a digest of the source file and of how it is prepared


@dataclass(frozen=True, kw_only=True)
class KnownAnswer:
    """A gold or trap trial."""

    kind: Literal["gold", "trap"]
    stimuli: tuple[int, ...]
    answer: int


@dataclass(frozen=True, kw_only=True)
class Question:
    """A questionnaire item, without its wording."""

    name: str
    when: QuestionTime
    type: QuestionType
    labels: tuple[str, ...]
    is_required: bool
    accepted_values: tuple[int, ...] | None = None  #: any other answer ends the session
    stimulus: int | None = None


@dataclass(frozen=True, kw_only=True)
class StudyDesign:
    """The part of a study that may not change once there are answers."""

    method: Method
    points: int
    stimuli: tuple[Stimulus, ...]
    dimensions: tuple[str, ...]
    known_answers: tuple[KnownAnswer, ...]
    questions: tuple[Question, ...]
    repeats: int
    trials_per_subject: int | None
    adaptive: bool
    pause_s: float

    def select_stimuli(self, role: StimulusRole) -> list[int]:
        """Return the indices of the stimuli that have `role`."""
        return [index for index, stimulus in enumerate(self.stimuli) if stimulus.role == role]

    def group_by_content(self, role: StimulusRole) -> dict[str, list[int]]:
        """Map each content to its stimuli with `role`, in the order of their levels."""
        groups: dict[str, list[int]] = {}
        for index in self.select_stimuli(role):
            groups.setdefault(self.stimuli[index].content, []).append(index)
        return {content: sorted(group, key=lambda i: self.stimuli[i].levels) for content, group in groups.items()}

    def count_levels(self, stimulus_indices: list[int]) -> list[int]:
        """Count the levels of each dimension among the stimuli of one content. Without dimensions, each is a level."""
        level_columns = zip(*(self.stimuli[index].levels for index in stimulus_indices), strict=True)
        return [len(set(levels)) for levels in level_columns] or [len(stimulus_indices)]

    def list_changes(self, previous: StudyDesign) -> list[str]:
        """Name what differs from `previous`: settings by their field name, and stimuli by their own."""
        changes = [item.name for item in fields(self) if getattr(self, item.name) != getattr(previous, item.name)]
        current_stimuli = {stimulus.name: stimulus for stimulus in self.stimuli}
        previous_stimuli = {stimulus.name: stimulus for stimulus in previous.stimuli}
        names = current_stimuli | previous_stimuli
        changed_names = [name for name in names if current_stimuli.get(name) != previous_stimuli.get(name)]
        if changed_names:
            changes.remove("stimuli")
        return changes + [f"stimulus {name}" for name in changed_names]


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    """One step of a participant's session. An adaptive trial has a `content`, and gets its `stimuli` when it is due."""

    kind: TrialKind
    stimuli: tuple[int, ...] = ()
    questions: tuple[int, ...] = ()  #: indices into `StudyDesign.questions`
    expected_response: int | None = None
    content: str | None = None
    follows_break: bool = False

    @property
    def has_response(self) -> bool:
        """Whether the trial asks the method's own question, as opposed to questionnaire items alone."""
        return self.kind not in ("start", "end")
