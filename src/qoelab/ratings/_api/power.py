"""The sample size of a study, planned without a pilot."""

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.scales import Scale
from qoelab.core.validation import check_integer_range, check_number_range
from qoelab.ratings._algorithms.sample_size import PlannedDesign
from qoelab.ratings._options import (
    DEFAULT_CORRELATION,
    DEFAULT_LEVELS,
    DEFAULT_POWER,
    DEFAULT_SCALE,
    DEFAULT_TRIALS,
    LevelCounts,
)
from qoelab.ratings._readers.factors import MAX_LEVEL_COUNT
from qoelab.ratings._results import SampleSize

#: The SD of the votes on one stimulus relative to the width of the scale: 0.8 on five points, which lies between the
#: values of typical laboratory and crowd tests (Hossfeld, Schatz and Egger, 2011).
_RELATIVE_VOTE_SD = 0.2
_MIN_RELATIVE_SIZE = 1e-4
_MAX_TRIAL_COUNT = 100_000
_MAX_FACTOR_COUNT = 8
_POWER_RANGE = (0.1, 0.9999)
_MAX_CORRELATION = 0.99
#: The table also has the differences that are these multiples of the requested one.
_DIFFERENCE_MULTIPLES = (0.5, 0.75, 1, 1.5, 2)


def plan_sample_size(
    difference: float,
    *,
    levels: LevelCounts = DEFAULT_LEVELS,
    trials: int = DEFAULT_TRIALS,
    between: bool = False,
    sd: float | None = None,
    correlation: float = DEFAULT_CORRELATION,
    scale: Scale = DEFAULT_SCALE,
    power: float = DEFAULT_POWER,
) -> SampleSize:
    """Compute the number of subjects that detects a difference in MOS or a factorial effect at the 5 % level.

    Parameters
    ----------
    difference : float
        The smallest difference of interest between two levels, in points of the scale. For an interaction, the change
        of such a difference between two levels of the other factor.
    levels : int, str or list of int, default 2
        The number of levels of the factor, or of each factor of an interaction.
    trials : int, default 1
        The votes of a subject in each level or combination, over all contents and other factors.
    between : bool, default False
        Whether each subject rates only one level or combination.
    sd : float, optional
        The standard deviation of the votes on one stimulus; by default a fifth of the scale.
    correlation : float, default 0.25
        The share of that variance that is the subjects' bias.
    scale : (low, high), default (1, 5)
    power : float, default 0.8
        The probability of detecting the effect.

    Returns
    -------
    SampleSize

    Examples
    --------
    >>> from qoelab import ratings
    >>> ratings.plan_sample_size(0.5).subjects
    33
    """
    width = scale[1] - scale[0]
    if not 0 < width < np.inf:
        raise InputError(t"{Option('scale')} needs its low end and then its high end, not {scale!r}.")
    vote_sd = _RELATIVE_VOTE_SD * width if sd is None else sd
    check_number_range(difference, "difference", _MIN_RELATIVE_SIZE * width, width)
    check_number_range(vote_sd, "sd", _MIN_RELATIVE_SIZE * width, width)
    check_number_range(correlation, "correlation", 0, _MAX_CORRELATION)
    check_number_range(power, "power", *_POWER_RANGE)
    check_integer_range(trials, "trials", 1, _MAX_TRIAL_COUNT)
    design = PlannedDesign(_parse_level_counts(levels), trials, between, vote_sd, correlation)

    group_count = design.cell_count if between else 1
    rows = []
    for multiple in _DIFFERENCE_MULTIPLES:
        size = multiple * difference
        group_size = design.find_subject_count(size, power)
        rows.append((size, group_count * group_size, design.compute_power(size, group_size)))
    sizes = pd.DataFrame(rows, columns=["difference", "subjects", "power"])
    return SampleSize(
        subjects=rows[_DIFFERENCE_MULTIPLES.index(1)][1],
        sizes=sizes,
        difference=difference,
        power=power,
        design=design,
        origin=Provenance.from_call(
            "ratings.plan_sample_size",
            difference,
            (),
            levels=levels,
            trials=trials,
            between=between,
            sd=sd,
            correlation=correlation,
            scale=scale,
            power=power,
        ),
    )


def _parse_level_counts(levels: LevelCounts) -> tuple[int, ...]:
    """Parse one count, a list of counts, or text such as ``2x3`` or ``2,3``."""
    text = levels.replace("x", ",") if isinstance(levels, str) else np.atleast_1d(levels).tolist()
    entries = parse_name_list(text)
    are_valid = all(entry.isdecimal() and 2 <= int(entry) <= MAX_LEVEL_COUNT for entry in entries)
    if not are_valid or not 1 <= len(entries) <= _MAX_FACTOR_COUNT:
        raise InputError(
            t"{Option('levels')} must give 1 to {_MAX_FACTOR_COUNT} counts from 2 to {MAX_LEVEL_COUNT}, as in "
            t"{Option('levels', '2x3')}, not {levels!r}."
        )
    return tuple(map(int, entries))
