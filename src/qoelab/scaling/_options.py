"""The options of the scaling functions, with their types and defaults. The library and the command share them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.validation import (
    check_integer_range,
    check_number_range,
    check_seed,
    check_type,
    resolve_choice,
)

Link = Literal["probit", "logit"]
Estimator = Literal["auto", "likelihood", "posterior"]
ConjointModel = Literal["independent", "additive", "saturated"]
PairModel = Literal["thurstone", "bradley-terry"]
Prior = Literal["none", "pwcmp"]
DesignKind = Literal["conjoint", "pairs", "triads", "quadruples"]
NoiseShape = Literal["normal", "logistic", "uniform", "laplace", "student"]
Spacing = Literal["physical", "perceptual"]

#: Levels from low to high, as a sequence or a comma-separated string.
type LevelOrder = str | Sequence[object]
#: A number of levels, or the levels themselves.
type Levels = int | LevelOrder
#: The responses that mean a tie, as one code, a sequence or a comma-separated string.
type Ties = str | float | Sequence[object]
#: The name of a curve family, or a function ``f(x, a, b, ...)``.
type Curve = str | Callable[..., Any]

LINKS: tuple[Link, ...] = ("probit", "logit")
ESTIMATORS: tuple[Estimator, ...] = ("auto", "likelihood", "posterior")
PRIORS: tuple[Prior, ...] = ("none", "pwcmp")
CONJOINT_MODELS: tuple[ConjointModel, ...] = ("independent", "additive", "saturated")
PAIR_MODEL_LINKS: dict[PairModel, Link] = {"thurstone": "probit", "bradley-terry": "logit"}
#: The number of stimuli in one trial of each design.
STIMULI_PER_TRIAL: dict[DesignKind, int] = {"conjoint": 2, "pairs": 2, "triads": 3, "quadruples": 4}
#: The assumed top value of a scale when a design is planned, in units of the decision noise.
DEFAULT_SPANS: dict[DesignKind, float] = {"conjoint": 3.0, "pairs": 2.0, "triads": 6.0, "quadruples": 6.0}
NOISE_SHAPES: tuple[NoiseShape, ...] = ("normal", "logistic", "uniform", "laplace", "student")
SPACINGS: tuple[Spacing, ...] = ("physical", "perceptual")

DEFAULT_CONJOINT_MODEL: ConjointModel = "additive"
DEFAULT_PRIOR: Prior = "none"
DEFAULT_EXPERIMENT_COUNT = 1000
MAX_LAPSE_RATE = 0.25
MAX_SIMULATED_TRIAL_COUNT = 10_000_000

_MIN_REPLICATE_COUNT = 20
_MAX_REPLICATE_COUNT = 100_000


@dataclass(frozen=True, kw_only=True)
class ResponseOptions:
    """Where the responses are, and how they are coded.

    Parameters
    ----------
    response
        The column of responses, if its name is unusual.
    first
        The response that means "the first", such as `left`.
    second
        The response that means "the second".
    tie
        The responses that mean a tie, with commas between them, if they are not words such as `tie` or `same`.
    subject
        The column of observers, if its name is unusual; or `none`.
    count
        The column with the number of trials that a row represents; or `none`.
    """

    response: str | None = None
    first: object = None
    second: object = None
    tie: Ties | None = None
    subject: str | None = None
    count: str | None = None

    def list_ties(self) -> list[str]:
        """List the codes in `tie` as text."""
        if self.tie is None:
            return []
        return parse_name_list([self.tie] if isinstance(self.tie, Real | float) else self.tie)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """How a scale is fitted.

    Parameters
    ----------
    link
        The distribution of the decision noise.
    estimator
        auto is posterior if a column `adaptive` marks trials as adaptively sampled, and otherwise likelihood.
    lapse
        The rate of responses that are wrong however clear the trial is; or `fit` to estimate it.
    position_bias
        Also fit a preference for the first position.
    reduce_bias
        Give bias-reduced values even if the responses are not separated.
    bootstrap
        The number of bootstrap replicates, for percentile intervals.
    diagnostics
        The number of simulations for the checks of the residuals.
    seed
        The random seed; the same seed gives the same result.
    jobs
        The number of workers; all cores by default. The result does not depend on it.
    """

    link: Link = "probit"
    estimator: Estimator = "auto"
    lapse: float | Literal["fit"] = 0.0
    position_bias: bool = False
    reduce_bias: bool = False
    bootstrap: int = 0
    diagnostics: int = 0
    seed: int = 0
    jobs: int | None = None

    def normalize(self) -> FitOptions:
        """Validate the options, and return them with the link in its canonical spelling."""
        link = resolve_choice(self.link, LINKS, "link")
        if self.lapse != "fit" and not (isinstance(self.lapse, int | float) and 0 <= self.lapse <= MAX_LAPSE_RATE):
            raise InputError(
                t"{Option('lapse')} must be a rate from 0 to {MAX_LAPSE_RATE}, or 'fit', not {self.lapse!r}."
            )
        for parameter, replicate_count in (("bootstrap", self.bootstrap), ("diagnostics", self.diagnostics)):
            if replicate_count:
                check_integer_range(replicate_count, parameter, _MIN_REPLICATE_COUNT, _MAX_REPLICATE_COUNT)
        check_seed(self.seed)
        return replace(self, link=link, estimator=resolve_choice(self.estimator, ESTIMATORS, "estimator"))

    def resolve_estimator(self, has_adaptive_trials: bool) -> FitOptions:
        """Replace the estimator ``auto``, and reject the options that the posterior does not support."""
        estimator = self.estimator
        if estimator == "auto":
            estimator = "posterior" if has_adaptive_trials else "likelihood"
        for parameter in ("link", "reduce_bias", "bootstrap", "diagnostics"):
            if estimator == "posterior" and getattr(self, parameter) != getattr(FitOptions, parameter):
                raise InputError(
                    t"The posterior estimator, which adaptively sampled trials need, is a probit model without "
                    t"replicates. Omit {Option(parameter)}, or set {Option('estimator', 'likelihood')}."
                )
        return replace(self, estimator=estimator)

    def check_prior_support(self) -> None:
        """Reject the options that pwcmp's prior is not defined for."""
        defaults = FitOptions(estimator="likelihood")
        for parameter in ("link", "estimator", "lapse", "position_bias", "reduce_bias", "bootstrap", "diagnostics"):
            if getattr(self, parameter) != getattr(defaults, parameter):
                raise InputError(
                    t"{Option('prior', 'pwcmp')} is defined only for Thurstone's plain model, and does not support "
                    t"{Option(parameter, getattr(self, parameter))}. Omit one of them."
                )


@dataclass(frozen=True, kw_only=True)
class SimulatedObserver:
    """A simulated observer who perceives ``a ** exponent_a + weight * b ** exponent_b``, and the experiment's size."""

    exponent_a: float = 1.0
    exponent_b: float = 0.5
    weight: float = 0.5
    sigma: float = 0.2
    noise: NoiseShape = "normal"
    noise_growth: float = 1.0
    levels: int = 5
    spacing: Spacing = "physical"
    repeats: int = 1

    def normalize(self) -> SimulatedObserver:
        """Validate the options, and return them with the choices in their canonical spelling."""
        for parameter, value in vars(self).items():
            check_type(value, str if parameter in ("noise", "spacing") else Real, parameter, "one value")
        check_integer_range(self.levels, "levels", 2, 20)
        check_integer_range(self.repeats, "repeats", 1, 2 * MAX_SIMULATED_TRIAL_COUNT // self.levels**4)
        for parameter in ("exponent_a", "exponent_b", "sigma", "noise_growth"):
            check_number_range(getattr(self, parameter), parameter, 0.01, 100)
        check_number_range(self.weight, "weight", -100, 100)
        noise = resolve_choice(self.noise, NOISE_SHAPES, "noise")
        return replace(self, noise=noise, spacing=resolve_choice(self.spacing, SPACINGS, "spacing"))


def expand_by_dimension[T](
    option: T | Mapping[str, T] | None, dimensions: Sequence[str], parameter: str
) -> dict[str, T | None]:
    """Map each of `dimensions` to its value of `option`, which is one value for all or a mapping for some."""
    if not isinstance(option, Mapping):
        return dict.fromkeys(dimensions, option)
    values: dict[str, T | None] = dict.fromkeys(dimensions)
    for name, value in option.items():
        values[resolve_choice(name, dimensions, f"dimension in {parameter} called")] = value
    return values
