"""Maps model scores to the scale of the user's own ratings."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray

#: Two parameters and an error variance need at least this many rated playbacks to mean anything.
MIN_RATING_COUNT = 5

_INTERVAL_LEVEL = 0.9


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A linear regression of ratings on model scores."""

    offset: float
    slope: float  #: 0 if the ratings do not rise with the scores
    residual_sd: float
    rating_count: int
    score_mean: float
    score_sum_of_squares: float
    scale: tuple[float, float]

    def predict(self, scores: FloatArray) -> FloatArray:
        """Convert `scores` to the rating scale."""
        return (self.offset + self.slope * scores).clip(*self.scale)

    def compute_interval(self, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the regression's 90 % prediction interval for each of `scores`."""
        from scipy import special

        leverage = 1 / self.rating_count + (scores - self.score_mean) ** 2 / self.score_sum_of_squares
        critical_value = special.stdtrit(self.rating_count - 2, (1 + _INTERVAL_LEVEL) / 2)
        half_width = critical_value * self.residual_sd * np.sqrt(1 + leverage)
        prediction = self.predict(scores)
        return (prediction - half_width).clip(*self.scale), (prediction + half_width).clip(*self.scale)


def fit_calibration(scores: FloatArray, ratings: FloatArray, scale: tuple[float, float]) -> Calibration:
    """Fit `ratings` to `scores` by least squares, with a slope that cannot reverse their order."""
    deviations = scores - scores.mean()
    sum_of_squares = float(deviations @ deviations)
    slope = max(float(deviations @ ratings) / sum_of_squares, 0)
    residuals = ratings - ratings.mean() - slope * deviations
    return Calibration(
        offset=float(ratings.mean() - slope * scores.mean()),
        slope=slope,
        residual_sd=float(np.sqrt(residuals @ residuals / (len(scores) - 2))),
        rating_count=len(scores),
        score_mean=float(scores.mean()),
        score_sum_of_squares=sum_of_squares,
        scale=scale,
    )
