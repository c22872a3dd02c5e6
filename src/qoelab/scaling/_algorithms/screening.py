"""Observer screening: how consistent each observer's choices are with the scale of the other observers."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import special
from qoelab.core.stats.inference import ALPHA
from qoelab.scaling._algorithms.scale_model import ScaleModel

#: With fewer observers, one of them moves the scale too much for the others to be judged by it.
MIN_SCREENED_OBSERVER_COUNT = 4

_FOLD_COUNT = 10
#: An observer is rejected only below this fraction of the median consistency, which is halfway to guessing.
_MIN_RELATIVE_CONSISTENCY = 0.5


def screen_observers(models: Iterable[ScaleModel], subject_names: list[str]) -> pd.DataFrame:
    """Tabulate each observer's consistency over all `models`, and whether that rejects the observer.

    With choices y of 1 or -1, and their expectations m under the scale of other observers, the consistency is the slope
    of y on m: 1 for a typical observer, 0 for one who guesses, and -1 for one who chooses the worse item.
    """
    sums = np.zeros((4, len(subject_names)))
    for model in models:
        responses = model.responses
        expected = _predict_held_out_choices(model)
        choices = 2 * responses.first_chosen - 1
        for row, terms in enumerate((expected != 0, choices * expected, expected**2, expected**4)):
            sums[row] += np.bincount(responses.subject_ids, responses.weights * terms, len(subject_names))
    trial_counts, products, squares, fourth_powers = sums
    squares[squares == 0] = np.nan
    consistency = products / squares
    median = pd.Series(consistency).median()
    # The variance of a typical observer's choice is 1 - (median * m)^2.
    standard_error = np.sqrt(squares - min(median**2, 1) * fourth_powers) / squares
    p_values = np.minimum(special.ndtr((consistency - median) / standard_error) * len(subject_names), 1)
    is_rejected = (consistency < _MIN_RELATIVE_CONSISTENCY * median) & (p_values < ALPHA) & (median > 0)
    return pd.DataFrame(
        {
            "subject": subject_names,
            "trials": trial_counts.astype(np.int64),
            "consistency": consistency,
            "se": standard_error,
            "p": p_values,
            "rejected": is_rejected,
        }
    )


def _predict_held_out_choices(model: ScaleModel) -> FloatArray:
    """Predict each choice, from -1 to 1, without its observer's fold; 0 if the other folds identify no scale."""
    expected = np.zeros(len(model.terms))
    fold_ids = model.observer_ids % _FOLD_COUNT
    if model.observer_count == 1:
        return expected
    for fold_id in np.unique(fold_ids):
        is_held_out = fold_ids == fold_id
        fit = model.fit_subset(np.flatnonzero(~is_held_out), lapse=0, reduce_bias=True)
        if fit is not None:
            differences = model.expand_parameters(fit.beta)[model.terms[is_held_out]] @ model.signs
            expected[is_held_out] = 2 * special.ndtr(differences) - 1
    return expected
