"""The stored form of El-Saleh's Bayesian network, in which inputs lead to sub-scores and those to the target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class

type BasisShape = Literal["line", "ramps", "levels"]

CHAIN_COUNT = 4
#: The node of an input that leads directly to the target. As an index it selects the last node, which is the target.
TARGET_NODE = -1


def count_basis_columns(shape: BasisShape, knots: FloatArray) -> int:
    """Count the columns of a basis with these `knots`."""
    return {"line": 1, "ramps": len(knots) - 1, "levels": len(knots)}[shape]


@register_stored_class("bayes_input")
@dataclass(frozen=True, eq=False)
class InputBasis:
    """The centered basis columns of one feature: a line, ramps between adjacent knots, or indicators of levels."""

    shape: BasisShape
    knots: FloatArray
    centre: FloatArray  #: the training mean of each column
    unit: float  #: the divisor of the columns; for ramps, its sign is their direction
    node: int  #: the index of the sub-score that the feature leads to, or `TARGET_NODE`

    def __post_init__(self) -> None:
        check_stored_array(self.knots, (None,), "network input")
        check_stored_array(self.centre, (count_basis_columns(self.shape, self.knots),), "network input")
        check_stored_value(len(self.knots) and self.unit and np.isfinite(self.unit), "network input")
        check_stored_value(isinstance(self.node, int), "network input")

    def is_known(self, x: FloatArray) -> BoolArray:
        """Test which values are present. A level that training did not have counts as missing."""
        return np.isin(x, self.knots) if self.shape == "levels" else ~np.isnan(x)

    def transform(self, x: FloatArray) -> FloatArray:
        """Compute the basis columns. They are zero, which is their mean, where `x` is unknown."""
        if self.shape == "levels":
            columns = 1.0 * (x[:, None] == self.knots)
        elif self.shape == "line":
            columns = x[:, None] / self.unit
        else:
            columns = np.clip((x[:, None] - self.knots[:-1]) / np.diff(self.knots), 0, 1) / self.unit
        return np.where(self.is_known(x)[:, None], columns - self.centre, 0)


@register_stored_class("bayes_network")
@dataclass(frozen=True, eq=False)
class BayesNetwork:
    """Posterior draws, one a row and chain after chain. The sub-scores are standardized, and the target is not."""

    inputs: tuple[InputBasis, ...]
    names: tuple[str, ...]  #: of the sub-scores
    means: FloatArray  #: with `sds`, standardizes the sub-scores
    sds: FloatArray
    b: FloatArray  #: the coefficient of each basis column
    a: FloatArray  #: the intercept of each node, with that of the target last
    c: FloatArray  #: the weight of each sub-score in the target
    sigma: FloatArray  #: the noise SD of each node
    variances: FloatArray  #: of each input's effect on the target, over the training rows

    def check(self, column_count: int) -> None:
        """Raise `ValueError` if the arrays are inconsistent. The network does not use the encoded columns."""
        draw_count = len(self.b)
        score_count = len(self.names)
        for basis in self.inputs:
            check_stored_value(isinstance(basis, InputBasis) and TARGET_NODE <= basis.node < score_count, "network")
        check_stored_value(draw_count > 0 and draw_count % CHAIN_COUNT == 0, "network")
        check_stored_value(all(isinstance(name, str) for name in self.names), "network")
        for array, shape in (
            (self.means, (score_count,)),
            (self.sds, (score_count,)),
            (self.b, (draw_count, len(self.column_inputs))),
            (self.a, (draw_count, score_count + 1)),
            (self.c, (draw_count, score_count)),
            (self.sigma, (draw_count, score_count + 1)),
            (self.variances, (len(self.inputs),)),
        ):
            check_stored_array(array, shape, "network")
        check_stored_value((self.sds > 0).all() and (self.sigma > 0).all(), "network")

    @cached_property
    def column_inputs(self) -> IntArray:
        """The index of the input of each basis column."""
        return np.repeat(np.arange(len(self.inputs)), [len(basis.centre) for basis in self.inputs])

    @cached_property
    def input_nodes(self) -> IntArray:
        """The node that each input leads to."""
        return np.array([basis.node for basis in self.inputs])

    @cached_property
    def node_weights(self) -> FloatArray:
        """For each draw, the weight of each node in the target, which is 1 for the target itself."""
        return np.column_stack([self.c, np.ones(len(self.c))])

    @cached_property
    def slopes(self) -> FloatArray:
        """For each draw, the effect of each basis column on the target."""
        return self.b * self.node_weights[:, self.input_nodes[self.column_inputs]]

    @cached_property
    def mean_slopes(self) -> FloatArray:
        """The posterior mean of `slopes`."""
        return np.asarray(self.slopes.mean(axis=0))

    @cached_property
    def mean_intercept(self) -> float:
        """The posterior mean of the target when every basis column is zero."""
        return float(np.sum(self.a * self.node_weights, axis=1).mean())

    def compute_effects(self, X: FloatArray) -> FloatArray:
        """Compute what each input adds to the mean target of each row."""
        effects = [
            basis.transform(X[:, index]) @ self.mean_slopes[self.column_inputs == index]
            for index, basis in enumerate(self.inputs)
        ]
        return np.column_stack(effects)

    def find_missing_inputs(self, X: FloatArray) -> BoolArray:
        """Find the inputs that each row lacks."""
        return ~np.column_stack([basis.is_known(X[:, index]) for index, basis in enumerate(self.inputs)])

    def predict(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the mean target from the inputs alone, and the variance that missing inputs add."""
        mean = self.mean_intercept + self.compute_effects(X).sum(axis=1)
        return mean, self.find_missing_inputs(X) @ self.variances
