"""The posterior of a lab's gain under a spike-and-slab prior."""

import numpy as np
from scipy import special

#: With these odds against a gain of exactly 1, labs of equal gain lose under 5 % even with four common stimuli.
_SLAB_ODDS = 0.5
#: The slab is Student's t on the logarithm of the gain. Its heavy tails leave a clearly different gain unshrunk.
_SLAB_SCALE = 0.25
_SLAB_DEGREES = 3
#: The quadrature covers this many standard errors on each side of the estimate, up to this distance in the logarithm.
_GRID_STANDARD_ERRORS = 10
_MAX_GRID_HALF_WIDTH = 5.0
_GRID_POINT_COUNT = 401
_MIN_RELATIVE_ERROR = 1e-9


def shrink_gain(gain: float, standard_error: float, noise_ratio: float) -> float:
    """Compute the posterior geometric mean of a gain from Deming's estimate, with the sign of that estimate.

    `noise_ratio` is the error SD of the lab's scores over that of the base's. The profile likelihood of Deming's
    regression depends on the squared sine of the angle between two lines, once both errors are scaled to be equal.
    """
    magnitude = abs(gain)
    relative_error = max(standard_error / magnitude, _MIN_RELATIVE_ERROR)
    half_width = min(_GRID_STANDARD_ERRORS * relative_error, _MAX_GRID_HALF_WIDTH)
    log_gains = np.log(magnitude) + np.linspace(-half_width, half_width, _GRID_POINT_COUNT)
    slab_densities = (1 + (log_gains / _SLAB_SCALE) ** 2 / _SLAB_DEGREES) ** (-(_SLAB_DEGREES + 1) / 2)
    slab_densities /= _SLAB_SCALE * np.sqrt(_SLAB_DEGREES) * special.beta(0.5, _SLAB_DEGREES / 2)
    prior_masses = np.append(_SLAB_ODDS * slab_densities * (log_gains[1] - log_gains[0]), 1)
    log_gains = np.append(log_gains, 0)

    angle = np.arctan(magnitude / noise_ratio)
    angle_error = relative_error * np.sin(angle) * np.cos(angle)
    z_scores = np.sin(np.arctan(np.exp(log_gains) / noise_ratio) - angle) / angle_error
    posterior_masses = prior_masses * np.exp(-(z_scores**2) / 2)
    return float(np.copysign(np.exp(np.average(log_gains, weights=posterior_masses)), gain))
