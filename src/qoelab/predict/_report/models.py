"""The description, the citations and the specific figures of each model."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.content import Plot
from qoelab.core.render import charts
from qoelab.predict._algorithms.learners.bayes_network import CHAIN_COUNT, BayesNetwork
from qoelab.predict._algorithms.learners.members import TrainedNetwork
from qoelab.predict._plots import networks
from qoelab.predict._report import citations

if TYPE_CHECKING:
    from qoelab.predict._algorithms.learners.predictor import Predictor

_MAX_TRACE_COUNT = 6

_SCIKIT_LEARN_NAMES = {
    "ridge": "ridge regression",
    "svr": "support vector regression",
    "random-forest": "random forest",
    "extra-trees": "extra trees",
    "hist-gradient-boosting": "histogram gradient boosting",
    "mlp": "perceptron with 20 tanh units",
    "gaussian-process": "Gaussian process with a Matern 5/2 kernel",
}
MODEL_DESCRIPTIONS = {
    "auto": (
        "The model is a weighted mean of boosted trees with random thresholds, a small network that saturates at the "
        "ends of the scale and, unless a feature is declared monotone, two Gaussian processes and a smooth kernel "
        "regression. Each is weighted by its own held-out error."
    ),
    "bayes-net": (
        "The model is a Bayesian network, fitted by Gibbs sampling: a monotone curve leads from each input to its "
        "sub-score, and those add up to the target. Where no sub-score is observed, only the curve's effect on the "
        "target is identified, and the input leads directly to the target."
    ),
    "bayes-net-linear": "The model is El-Saleh's Bayesian network, with a straight line from each input.",
    "lm": (
        "The model is a perceptron with one layer of tanh units, trained by Levenberg-Marquardt with Bayesian "
        "regularization."
    ),
    "lm-plain": "The model is Botia's perceptron, trained by Levenberg-Marquardt without regularization.",
    "random-nn": "The model is a random neural network with one hidden layer, trained by Levenberg-Marquardt.",
    "constant": "The model predicts the mean of its training rows.",
    **{
        name: f"The model is scikit-learn's {regressor}, with its hyperparameters selected inside each training set."
        for name, regressor in _SCIKIT_LEARN_NAMES.items()
    },
}
MODEL_CITATIONS = {
    "auto": [citations.BOOSTING, citations.RANDOM_THRESHOLDS, citations.GAUSSIAN_PROCESSES],
    "bayes-net": [citations.EL_SALEH],
    "bayes-net-linear": [citations.EL_SALEH],
    "lm": [citations.BOTIA, citations.MACKAY],
    "lm-plain": [citations.BOTIA],
    "random-nn": [citations.BOTIA, citations.GELENBE],
    "constant": [],
    **{name: [citations.SCIKIT_LEARN] for name in _SCIKIT_LEARN_NAMES},
}


def build_model_plots(
    name: str, predictor: Predictor, feature_names: Sequence[str], target: str, rows: pd.DataFrame
) -> list[Plot]:
    """Build the figures of a Bayesian or neural network. `rows` has held-out ``prediction`` and ``actual`` values."""
    member = predictor.members[0]
    if isinstance(member, BayesNetwork):
        draw = partial(networks.plot_network_diagram, network=member, input_names=feature_names, target=target)
        height = 1.5 + 0.3 * min(len(member.inputs), networks.MAX_DIAGRAM_INPUT_COUNT)
        return [Plot("network", "The network", draw, "Arrows lead from causes to effects.", (5.2, height))]
    if isinstance(member, TrainedNetwork):
        return [
            Plot(
                f"training_{name}",
                f"Training of {name}",
                partial(networks.plot_learning_curve, rmse=np.sqrt(member.curve) * predictor.sd),
                "The error on the training rows.",
            ),
            Plot(
                f"line_{name}",
                f"Predicted by {name} against actual",
                partial(networks.plot_regression_line, rows=rows, target=target),
                "The held-out rows, and their least-squares line.",
            ),
        ]
    return []


def build_chain_plots(draws: pd.DataFrame) -> list[Plot]:
    """Build the trace and density plots of the first columns of `draws`."""
    plots = []
    for key, title, plot in (("trace", "Traces", charts.plot_trace), ("density", "Densities", charts.plot_density)):
        for number, name in enumerate(draws.columns[:_MAX_TRACE_COUNT], start=1):
            draw = partial(plot, draws=draws[name].to_numpy(), chains=CHAIN_COUNT, label=name)
            plots.append(Plot.create_facet(key, number, name, title, draw, "Each chain has its own color."))
    return plots
