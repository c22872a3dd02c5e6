"""The options of the physio functions, with the types and defaults that the library and the command share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Final, Literal, get_args

#: A list of names, or one string with commas between them.
type Names = str | Sequence[str]

Normalisation = Literal["none", "subject"]
Split = Literal["subject", "trial", "paper"]
Search = Literal["none", "grid"]
Device = Literal["auto", "cpu", "cuda"]
Effect = Literal["level", "order", "heart", "breathing", "none"]

NORMALISATIONS: tuple[Normalisation, ...] = get_args(Normalisation)
SPLITS: tuple[Split, ...] = get_args(Split)
SEARCHES: tuple[Search, ...] = get_args(Search)
DEVICES: tuple[Device, ...] = get_args(Device)
EFFECTS: tuple[Effect, ...] = get_args(Effect)

SIGNAL_KINDS: Final = ("eeg", "ecg", "breathing")
MEASURES: Final = ("de", "power", "asymmetry")

#: The value of `signals` that selects the first of `SIGNAL_KINDS` that a recording has.
FIRST_SIGNAL: Final = "first"

DEFAULT_MODEL: Final = "linear"
DEFAULT_COMPARED_MODELS: Final = ("linear", "trees", "bilstm", "transformer", "convlstm")


@dataclass(frozen=True, kw_only=True)
class RecordingOptions:
    """What a recording does not state about itself. `qoelab.physio.read` documents the fields."""

    ecg: str | None = None
    breathing: str | None = None
    names: Names | None = None
    rate: float | None = None
    unit: str | None = None


@dataclass(frozen=True, kw_only=True)
class TrialOptions:
    """How trials are found in a table or in recordings. `qoelab.physio.features` documents the fields."""

    events: Names | None = None
    duration: float | None = None
    subject: str | None = None
    stimulus: str | None = None


@dataclass(frozen=True)
class FeatureOptions:
    """The signals, filter and windows of the features. `qoelab.physio.features` documents the fields."""

    signals: Names | None = None
    channels: Names | None = None
    window: float = 3.0
    high: float | None = None
    causal: bool = False
    baseline: float = 0.0
    reject: float = 0.0


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """The target columns and their classes. `qoelab.physio.evaluate` documents the fields."""

    target: Names | None = None
    edges: Sequence[float] | None = None
    scale: tuple[float, float] | None = None
    labels: Names | Mapping[str, float] | None = None


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    """The model inputs and the cross-validation folds. `qoelab.physio.evaluate` documents the fields."""

    measures: Names | None = None
    normalise: Normalisation = "none"
    split: Split = "subject"
    folds: str | int | None = None


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """How models are trained. `qoelab.physio.evaluate` documents the fields."""

    search: Search = "none"
    epochs: int | None = None
    shuffles: int | None = None
    device: Device = "auto"
    seed: int = 0
    jobs: int | None = None


@dataclass(frozen=True, kw_only=True)
class SimulationOptions:
    """The size and the effect of a simulated study. `qoelab.physio.simulate` documents the fields."""

    subjects: int = 20
    clips: int = 27
    seconds: int = 60
    rate: int = 250
    effect: Effect = "level"
    band: str = "beta"
    electrode: str = "O1"
    size: float = 0.4
    seed: int = 0


type OptionGroup = RecordingOptions | TrialOptions | FeatureOptions | TargetOptions | DatasetOptions | TrainingOptions


def collect_changed_options(*groups: OptionGroup) -> dict[str, object]:
    """Collect the fields of `groups` that differ from their defaults, by name."""
    changed_options = {}
    for group in groups:
        for field in fields(group):
            value = getattr(group, field.name)
            if value is not None and (field.default is None or value != field.default):
                changed_options[field.name] = value
    return changed_options
