"""Simulated rating studies."""

import pandas as pd

from qoelab.core.result import Provenance
from qoelab.core.validation import check_integer_range, check_seed
from qoelab.ratings._algorithms.simulation import simulate_study
from qoelab.ratings._options import DEFAULT_SEED, DEFAULT_STIMULUS_COUNT, DEFAULT_SUBJECT_COUNT
from qoelab.ratings._results import Simulation

MAX_SUBJECT_COUNT = 1_000_000
MAX_VOTE_COUNT = 20_000_000


def simulate(
    *,
    stimuli: int = DEFAULT_STIMULUS_COUNT,
    subjects: int = DEFAULT_SUBJECT_COUNT,
    votes: int | None = None,
    seed: int = DEFAULT_SEED,
) -> Simulation:
    """Simulate votes from 1 to 5 by subjects who each have a bias and an inconsistency.

    Qualities are uniform from 1.5 to 4.5, biases normal with SD 0.3, and inconsistencies uniform from 0.3 to 1.

    Parameters
    ----------
    stimuli : int, default 80
        The number of stimuli.
    subjects : int, default 24
        The number of subjects.
    votes : int, optional
        The number of subjects, drawn at random, who rate each stimulus; by default all.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> from qoelab import ratings
    >>> simulation = ratings.simulate(stimuli=10, subjects=20, votes=5)
    >>> simulation.votes.shape
    (50, 3)
    """
    check_seed(seed)
    check_integer_range(subjects, "subjects", 1, MAX_SUBJECT_COUNT)
    raters_per_stimulus = subjects if votes is None else votes
    check_integer_range(raters_per_stimulus, "votes", 1, subjects)
    check_integer_range(stimuli, "stimuli", 1, MAX_VOTE_COUNT // raters_per_stimulus)

    study = simulate_study(stimuli, subjects, raters_per_stimulus, seed)
    stimulus_names = pd.Index([f"clip_{number}" for number in range(1, stimuli + 1)])
    subject_names = pd.Index([f"simulated_{number}" for number in range(1, subjects + 1)])
    vote_columns = {
        "stimulus": stimulus_names[study.stimulus_ids],
        "subject": subject_names[study.subject_ids],
        "score": study.values,
    }
    return Simulation(
        votes=pd.DataFrame(vote_columns),
        stimuli=pd.DataFrame({"stimulus": stimulus_names, "quality": study.qualities}),
        subjects=pd.DataFrame({"subject": subject_names, "bias": study.biases, "inconsistency": study.inconsistencies}),
        origin=Provenance(f"qoelab.ratings.simulate({stimuli=}, {subjects=}, {votes=})", seed),
    )
