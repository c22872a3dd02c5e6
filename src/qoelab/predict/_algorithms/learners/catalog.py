"""The models that can be selected by name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.validation import check_integer_range, resolve_choice
from qoelab.predict._algorithms.features import Feature
from qoelab.predict._algorithms.learners.ensemble import fit_ensemble
from qoelab.predict._algorithms.learners.gibbs import fit_bayes_network
from qoelab.predict._algorithms.learners.members import TanhNetwork
from qoelab.predict._algorithms.learners.perceptron import fit_perceptron
from qoelab.predict._algorithms.learners.predictor import EncodedData, Learner, Member
from qoelab.predict._algorithms.learners.random_network import fit_random_network

_SCIKIT_LEARN_MODELS = (
    "ridge",
    "svr",
    "random-forest",
    "extra-trees",
    "hist-gradient-boosting",
    "mlp",
    "gaussian-process",
)
#: The models that `compare` runs by default.
STANDARD_MODELS = ("auto", "bayes-net", "lm", "random-nn", "constant", *_SCIKIT_LEARN_MODELS)
#: The papers' original forms, which are less accurate and run only on request.
_PUBLISHED_MODELS = ("bayes-net-linear", "lm-plain")
MODEL_NAMES = (*STANDARD_MODELS, *_PUBLISHED_MODELS)

_BAYESIAN_MODELS = ("bayes-net", "bayes-net-linear")
_PERCEPTRON_MODELS = ("lm", "lm-plain")
_NEURAL_MODELS = (*_PERCEPTRON_MODELS, "random-nn")
_MONOTONE_MODELS = ("auto", "bayes-net", "hist-gradient-boosting")
_MAX_UNIT_COUNT = 200


@dataclass(frozen=True)
class ModelSpec:
    """A named learner and its capabilities."""

    name: str
    learner: Learner

    @property
    def supports_monotone(self) -> bool:
        """Whether its predictions obey declared directions."""
        return self.name in (*_MONOTONE_MODELS, "constant")

    @property
    def is_ensemble(self) -> bool:
        """Whether it has several members, whose weights need inner splits."""
        return self.name == "auto"

    @property
    def needs_processes(self) -> bool:
        """Whether it holds the interpreter lock, so that threads cannot run it in parallel."""
        return self.name in _SCIKIT_LEARN_MODELS


def resolve_models(
    names: Iterable[str], hidden: int | str | None = None, *, has_sub_scores: bool = False
) -> list[ModelSpec]:
    """Look up the distinct models of `names`. An option that none of them would use is refused."""
    model_names = list(dict.fromkeys(resolve_choice(name, MODEL_NAMES, "model") for name in names))
    if has_sub_scores and not any(name in _BAYESIAN_MODELS for name in model_names):
        raise InputError(t"{Option('sub_scores')} applies only to bayes-net. Select that model, or omit the option.")
    if hidden is not None:
        hidden = _parse_hidden(hidden, model_names)
    return [ModelSpec(name, _create_learner(name, hidden)) for name in model_names]


def check_monotone_support(spec: ModelSpec, features: Sequence[Feature]) -> None:
    """Raise `InputError` if the model would ignore a declared direction."""
    if not spec.supports_monotone and any(feature.monotone for feature in features):
        alternatives = format_list(_MONOTONE_MODELS, conjunction="or")
        raise InputError(t"{spec.name} does not support {Option('monotone')}. Use {alternatives}.")


def _parse_hidden(hidden: int | str, model_names: Sequence[str]) -> int | str:
    supported_models = _PERCEPTRON_MODELS if hidden == "search" else _NEURAL_MODELS
    if not any(name in supported_models for name in model_names):
        raise InputError(
            t"{Option('hidden')} takes a number for {format_list(_NEURAL_MODELS)}, or 'search' for the first two."
        )
    if hidden == "search":
        return hidden
    unit_count = int(hidden) if str(hidden).isdecimal() else hidden
    check_integer_range(unit_count, "hidden", 1, _MAX_UNIT_COUNT)
    return unit_count


def _create_learner(name: str, hidden: int | str | None) -> Learner:
    if name == "auto":
        return fit_ensemble
    if name == "constant":
        return _fit_constant
    if name in _BAYESIAN_MODELS:
        return partial(fit_bayes_network, is_curved=name == "bayes-net")
    if name in _PERCEPTRON_MODELS:
        return partial(fit_perceptron, is_regularized=name == "lm", hidden=hidden)
    if name == "random-nn":
        return partial(fit_random_network, hidden=None if isinstance(hidden, str) else hidden)
    from qoelab.predict._algorithms.learners.baselines import fit_baseline  # scikit-learn is slow to import

    return partial(fit_baseline, name)


def _fit_constant(data: EncodedData, rng: np.random.Generator) -> list[Member]:
    return [TanhNetwork.from_linear_model(np.zeros(data.Z.shape[1]), 0.0)]
