"""The schema of the study file."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from qoelab.core.identifiers import normalize_name
from qoelab.core.io.config import Config
from qoelab.core.validation import resolve_choice
from qoelab.study._options import CATEGORY_METHODS, CHOICE_METHODS, METHODS, Method
from qoelab.study._options.texts import (
    AGREEMENT_LABELS,
    COMPARISON_LABELS,
    IMPAIRMENT_LABELS,
    METHOD_TEXTS,
    QUALITY_LABELS,
    Texts,
)

MAX_PARTICIPANT_COUNT = 100_000
MAX_SESSION_TRIAL_COUNT = 5000
MAX_QUESTION_COUNT = 500
MAX_MUSHRA_SIGNAL_COUNT = 12

#: The export has these columns itself. No question may have their names, and a stimulus attribute gets a prefix.
RESERVED_COLUMNS = frozenset(
    map(
        normalize_name,
        (
            *("subject", "trial", "stimulus", "content", "condition", "score", "is_reference", "method", "adaptive"),
            *("a", "b", "a_chosen", "resp", "reference_first", "status", "screening", "response_time_s", "stall_count"),
            *("dropped_frame_count", "hidden_count", "failure_count", "display_scale", "scale_min", "scale_max"),
        ),
    )
)
#: The further columns of the table of onsets.
ONSET_COLUMNS = frozenset(map(normalize_name, ("file", "onset", "duration", "onset_utc")))

QuestionTime = Literal["start", "trial", "end"]
QuestionType = Literal["scale", "choice", "text"]
Code = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
PixelCount = Annotated[int, Field(ge=0, le=16_384)]


class StimuliConfig(Config):
    """Where the stimuli are, and how their names divide into content and condition."""

    directory: str | None = None
    table: str | None = None
    pattern: str | None = None
    reference: str | None = None
    dimensions: list[str] = Field(default_factory=list)
    levels: dict[str, list[str]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.directory is None) == (self.table is None):
            raise ValueError("give either directory or table")
        return self


class DesignConfig(Config):
    """How many trials a participant gets, and of which kinds."""

    subjects: Annotated[int, Field(ge=1, le=MAX_PARTICIPANT_COUNT)] = 24
    max_subjects: Annotated[int, Field(ge=1, le=MAX_PARTICIPANT_COUNT)] = MAX_PARTICIPANT_COUNT
    points: Literal[5, 9] = 5
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    trials_per_subject: Annotated[int, Field(ge=1, le=MAX_SESSION_TRIAL_COUNT)] | None = None
    adaptive: bool = False
    training_trials: Annotated[int, Field(ge=0, le=100)] | None = None
    training_content: str | None = None
    discarded_trials: Annotated[int, Field(ge=0, le=100)] = 0
    break_every: Annotated[int, Field(ge=1)] | None = None
    check_every: Annotated[int, Field(ge=1)] = 10
    shuffle_questions: bool = False
    abandon_after_minutes: Annotated[float, Field(gt=0)] = 30
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class MediaConfig(Config):
    """How the stimuli are prepared and presented."""

    codec: Literal["h264", "vp9"] = "h264"
    size: Annotated[str, Field(pattern=r"^[1-9]\d{1,3}x[1-9]\d{1,3}$")] | None = None
    pause_s: Annotated[float, Field(ge=0, le=60)] = 1.0


class DeviceConfig(Config):
    """What the participant's device must offer. A check that is None applies to crowds only."""

    min_screen_width: PixelCount | None = None
    min_screen_height: PixelCount | None = None
    min_refresh_hz: Annotated[float, Field(ge=0, le=500)] = 0
    allow_scaling: bool = False
    brightness_check: bool | None = None
    sound_check: bool | None = None
    headphones: bool = False


class CrowdConfig(Config):
    """The crowdsourcing platform, and the screening of its participants."""

    platform: Literal["prolific", "mturk", "open"]
    completion_code: Code | None = None
    screened_out_code: Code | None = None
    min_vote_variance: Annotated[float, Field(ge=0)] | None = None
    max_playback_ratio: Annotated[float, Field(ge=1)] = 1.15

    @field_validator("platform", mode="before")
    @classmethod
    def _fold_case(cls, platform: object) -> object:
        return platform.casefold() if isinstance(platform, str) else platform

    @model_validator(mode="after")
    def _check_codes(self) -> Self:
        if self.platform == "prolific" and self.completion_code is None:
            raise ValueError("Prolific needs completion_code. Copy it from the study's page there")
        return self


class CheckConfig(Config):
    """A trial with a known answer. A trap without `files` is generated from a stimulus."""

    files: list[str] = Field(default_factory=list)
    answer: int


class QuestionConfig(Config):
    """One questionnaire item."""

    name: Annotated[str, Field(pattern=r"^[^\W\d][\w.]{0,63}$")]
    text: str
    type: QuestionType = "scale"
    labels: Annotated[list[str], Field(min_length=2, max_length=300)] = AGREEMENT_LABELS
    required: bool = True
    when: QuestionTime | None = None
    accept: list[str] | None = None
    file: str | None = None

    @model_validator(mode="after")
    def _check_screening(self) -> Self:
        if normalize_name(self.name) in RESERVED_COLUMNS:
            raise ValueError(f"the export has its own column {self.name!r}. Choose another name")
        if len(set(self.labels)) < len(self.labels) and (self.type == "choice" or self.accept is not None):
            raise ValueError(f"labels must be distinct, not {self.labels}")
        if (self.accept is not None or self.file is not None) and self.when != "start":
            raise ValueError('accept and file need when = "start"')
        if self.accept is not None and (self.type == "text" or not self.accept or set(self.accept) - set(self.labels)):
            raise ValueError(f"accept must list some of the labels, not {self.accept}")
        return self


class StudyConfig(Config):
    """A study file."""

    method: Method
    title: str = "Quality study"
    language: Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*$")] = "en"
    direction: Literal["ltr", "rtl"] = "ltr"
    database: str | None = None
    model: str | None = None
    stimuli: StimuliConfig | None = None
    design: DesignConfig = DesignConfig()
    media: MediaConfig = MediaConfig()
    device: DeviceConfig = DeviceConfig()
    crowd: CrowdConfig | None = None
    gold: list[CheckConfig] = Field(default_factory=list)
    traps: list[CheckConfig] = Field(default_factory=list)
    questions: Annotated[list[QuestionConfig], Field(max_length=MAX_QUESTION_COUNT)] = Field(default_factory=list)
    text: Texts = Texts()

    @field_validator("method", mode="before")
    @classmethod
    def _resolve_method(cls, method: object) -> object:
        return resolve_choice(method, METHODS, "method") if isinstance(method, str) else method

    @property
    def response_values(self) -> range:
        """The valid responses: scale points, the position of the chosen alternative, or slider values."""
        if self.method == "ccr":
            return range(-3, 4)
        if self.method in CATEGORY_METHODS:
            return range(1, self.design.points + 1)
        return range(1, 3) if self.method in CHOICE_METHODS else range(101)

    @property
    def response_labels(self) -> list[str]:
        """The label of each response from low to high; for MUSHRA, of each fifth of the scale."""
        if self.method in CHOICE_METHODS:
            names = self.text.sample_names
            if self.method != "mlds":
                return list(names[:2])
            return [self.text.pair.replace("{first}", names[i]).replace("{second}", names[i + 1]) for i in (0, 1)]
        default_labels = {"dcr": IMPAIRMENT_LABELS, "ccr": COMPARISON_LABELS}.get(self.method, QUALITY_LABELS)
        labels = self.text.labels or default_labels
        if self.design.points == 9 and len(labels) == 5:  # the points between the words have no label
            return [labels[index // 2] if index % 2 == 0 else "" for index in range(9)]
        return labels

    def resolve_texts(self) -> Texts:
        """Return the texts with the defaults of the method filled in."""
        instructions, question = METHOD_TEXTS[self.method]
        defaults = {"instructions": self.text.instructions or instructions, "question": self.text.question or question}
        return self.text.model_copy(update=defaults)

    def get_question_time(self, question: QuestionConfig) -> QuestionTime:
        """Return when `question` is asked. By default that is after each trial only in a questionnaire study."""
        return question.when or ("trial" if self.method == "questionnaire" and self.stimuli else "end")

    def find_faults(self) -> list[str]:
        """List the settings that contradict each other."""
        method = self.method
        design = self.design
        has_checks = bool(self.gold or self.traps)
        has_trial_questions = any(self.get_question_time(question) == "trial" for question in self.questions)
        question_keys = [normalize_name(question.name) for question in self.questions]
        label_count = 5 if method == "mushra" else len(self.response_values)
        conflicts = [
            (self.stimuli is None and method != "questionnaire", f"{method} needs a [stimuli] table."),
            (method == "questionnaire" and not self.questions, "A questionnaire needs [[questions]]."),
            (has_trial_questions and self.stimuli is None, 'A question with when = "trial" needs [stimuli].'),
            (len(set(question_keys)) < len(question_keys), "Two questions have the same name. Rename one."),
            (design.adaptive and method not in CHOICE_METHODS, "design.adaptive is for pairs, mlds and mlcm only."),
            (
                design.points == 9 and method not in ("acr", "acr-hr", "dcr"),
                "design.points is for acr, acr-hr and dcr.",
            ),
            (has_checks and method in ("mushra", "questionnaire"), f"{method} takes no [[gold]] or [[traps]]."),
            (
                method != "questionnaire" and len(self.response_labels) != label_count,
                f"text.labels needs {label_count} labels, from low to high.",
            ),
            (
                method == "mushra" and len(self.text.sample_names) < MAX_MUSHRA_SIGNAL_COUNT,
                f"text.sample_names needs {MAX_MUSHRA_SIGNAL_COUNT} names.",
            ),
            (method == "mlcm" and self.text.question is None, "mlcm asks about one attribute. Set text.question."),
            (
                "{answer}" not in self.text.trap and len({trap.answer for trap in self.traps if not trap.files}) > 1,
                "text.trap needs the placeholder {answer}, because the traps have different answers.",
            ),
        ]
        faults = [message for is_conflict, message in conflicts if is_conflict]
        values = self.response_values
        for key, checks in (("gold", self.gold), ("traps", self.traps)):
            for number, check in enumerate(checks, start=1):
                if check.answer not in values:
                    faults.append(
                        f"{key}[{number}].answer must be from {values[0]} to {values[-1]}, not {check.answer}."
                    )
        return faults
