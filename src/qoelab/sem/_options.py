"""The options of the questionnaire functions, with their types and defaults."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Literal, TypedDict

from qoelab.core.validation import check_integer_range, check_number_range, check_seed

#: Three constructs with five items each, of which the first two cause the third.
DEFAULT_MODEL = """\
f1 =~ z1 + z2 + z3 + z4 + z5
f2 =~ z6 + z7 + z8 + z9 + z10
f3 =~ z11 + z12 + z13 + z14 + z15
f3 ~ f1 + f2
"""

DirectionMethod = Literal["invariance", "mse"]
DEFAULT_DIRECTION_METHOD: DirectionMethod = "invariance"
DEFAULT_REPLICATES = 20
DEFAULT_POWER_SUBJECTS = (20, 40, 80)
DEFAULT_POWER_CONDITIONS = (3, 5)

MAX_CATEGORY_COUNT = 11
MAX_CONDITION_COUNT = 200
MAX_REPLICATES = 10_000

_MAX_CHAIN_COUNT = 64
_MIN_DRAW_COUNT = 50
_MAX_DRAW_COUNT = 1_000_000
_MAX_SIMULATED_ROW_COUNT = 1_000_000

#: Names, as a list or as one string with commas between them.
type Names = str | Iterable[str]


class FitKeywords(TypedDict):
    """The keyword arguments that `fit`, `compare` and `direction` share."""

    subject: str | None
    condition: str | None
    labels: Mapping[str, float] | Sequence[str] | str | None
    continuous: Names | None
    scale: tuple[float, float] | None
    chains: int
    draws: int | None
    seed: int
    jobs: int | None


class SimulationKeywords(TypedDict):
    """The keyword arguments that `simulate` and `power` share."""

    model: str | PathLike[str]
    structure: str | None
    acts_on: Names | None
    dial: bool
    effect: float
    subject_sd: float
    categories: int
    skew: float
    missing: float
    seed: int


@dataclass(frozen=True, kw_only=True)
class AnswerOptions:
    """How to read a table of answers. `qoelab.sem.fit` documents the fields."""

    subject: str | None = None
    condition: str | None = None
    labels: Mapping[str, float] | Sequence[str] | str | None = None
    continuous: Names | None = None
    scale: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class SamplerOptions:
    """How to run the sampler. `qoelab.sem.fit` documents the fields."""

    chains: int = 4
    draws: int | None = None
    seed: int = 0
    jobs: int | None = None

    def __post_init__(self) -> None:
        check_integer_range(self.chains, "chains", 1, _MAX_CHAIN_COUNT)
        if self.draws is not None:
            check_integer_range(self.draws, "draws", _MIN_DRAW_COUNT, _MAX_DRAW_COUNT)
        check_seed(self.seed)


@dataclass(frozen=True, kw_only=True)
class Design:
    """A simulated experiment. `qoelab.sem.simulate` documents the fields."""

    subjects: int = 42
    conditions: int = 5
    dial: bool = False
    effect: float = 1.0
    subject_sd: float = 0.3
    categories: int = 5
    skew: float = 0.0
    missing: float = 0.0

    def __post_init__(self) -> None:
        check_integer_range(self.conditions, "conditions", 1, MAX_CONDITION_COUNT)
        check_integer_range(self.subjects, "subjects", 1, _MAX_SIMULATED_ROW_COUNT // self.conditions)
        check_integer_range(self.categories, "categories", 2, MAX_CATEGORY_COUNT)
        check_number_range(self.effect, "effect", -100, 100)
        check_number_range(self.subject_sd, "subject_sd", 0, 100)
        check_number_range(self.skew, "skew", -3, 3)
        check_number_range(self.missing, "missing", 0, 0.999)
