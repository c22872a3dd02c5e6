"""The types and defaults of the options, shared by the public functions and the commands."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Final, Literal

from qoelab.core.errors import InputError
from qoelab.core.messages import Option

#: Column or model names, as an iterable or as one string with commas.
type Names = str | Iterable[str]
#: For each feature, ``"up"`` or ``"down"``, or 1 or -1.
type Directions = Mapping[str, int | str]
#: For each sub-score column, the features that lead to it.
type SubScoreInputs = Mapping[str, Names]
#: For each satisfaction band, its lower limit.
type Bands = Mapping[str, float]
type SettingValue = str | float
#: None for the training range, a tuple for a narrower range, or the values to try.
type SettingRange = SettingValue | Iterable[SettingValue] | None
type VariedSettings = Mapping[str, SettingRange] | Names
MappingKind = Literal["cubic", "logistic", "linear", "none"]

DEFAULT_SEED: Final = 0
DEFAULT_MODEL: Final = "auto"
DEFAULT_FOLD_COUNT: Final = 5
#: The coverage of prediction intervals.
DEFAULT_LEVEL: Final = 0.9
DEFAULT_PROBABILITY: Final = 0.8
DEFAULT_MAPPING: Final = "cubic"
DEFAULT_HOLDOUT_MODELS: Final = ("bayes-net", "lm")
DEFAULT_SHARES: Final = (0.2, 0.4, 0.6, 0.8)
DEFAULT_REPEATS: Final = 1


def check_fraction(value: object, parameter: str) -> None:
    """Raise `InputError` unless `value` is a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(t"{Option(parameter)} must be a fraction between 0 and 1, such as 0.9, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    """The options that turn a table into training data. `qoelab.predict.fit` describes each."""

    target: str
    features: Names | None = None
    group: str | None = None
    content: str | None = None
    subject: str | None = None
    folds: str | int | None = None
    monotone: Directions | None = None
    categorical: Names | None = None
    scale: tuple[float, float] | None = None
    sub_scores: SubScoreInputs | None = None
    seed: int = DEFAULT_SEED
