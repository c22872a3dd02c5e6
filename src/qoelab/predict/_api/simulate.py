"""Simulation of a streaming study."""

import numpy as np
import pandas as pd

from qoelab.core.validation import check_integer_range, check_seed
from qoelab.predict._algorithms.simulation import sample_settings, simulate_ratings
from qoelab.predict._options import DEFAULT_SEED

_MAX_COUNT = 100_000


def simulate(*, contents: int = 24, conditions: int = 20, viewers: int = 24, seed: int = DEFAULT_SEED) -> pd.DataFrame:
    """Simulate the table of a streaming test, for trying the tools and checking them against a known ground truth.

    Each content has a hidden complexity. Together with the codec, the height and the bitrate it determines the picture
    quality, which ``vmaf`` and ``psnr`` measure with errors of their own. Stalls lower the MOS further.

    Parameters
    ----------
    contents : int, default 24
        The number of source clips.
    conditions : int, default 20
        The number of versions of each clip.
    viewers : int, default 24
        The number of simulated votes on each version.
    seed : int, default 0
        The random seed.

    Returns
    -------
    DataFrame
        ``stimulus``, ``content``, the features ``codec``, ``height``, ``bitrate_kbps``, ``stall_s``, ``vmaf`` and
        ``psnr``, and ``mos`` with the half-width ``ci`` of its 95 % confidence interval.

    Examples
    --------
    >>> from qoelab import predict
    >>> predict.simulate(contents=3, conditions=4).shape
    (12, 10)
    """
    check_seed(seed)
    check_integer_range(contents, "contents", 2, _MAX_COUNT)
    check_integer_range(conditions, "conditions", 2, _MAX_COUNT)
    check_integer_range(viewers, "viewers", 2, _MAX_COUNT)
    rng = np.random.default_rng(seed)
    content_ids, condition_ids = np.divmod(np.arange(contents * conditions), conditions)
    table = simulate_ratings(sample_settings(len(content_ids), rng), content_ids, viewers, rng)
    content_names = pd.Series([f"clip{number:02}" for number in range(1, contents + 1)])
    table.insert(0, "content", content_names.take(content_ids).reset_index(drop=True))
    table.insert(0, "stimulus", "simulated_" + table["content"] + "_" + pd.Series(condition_ids + 1).astype("str"))
    return table
