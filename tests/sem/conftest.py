import numpy as np
import pandas as pd
import pytest

from qoelab import sem
from qoelab.sem._options import DEFAULT_MODEL


@pytest.fixture(scope="session")
def simulated_answers():
    """42 subjects in 5 conditions under `DEFAULT_MODEL`, with 5 % of the answers missing."""
    return sem.simulate(seed=2, missing=0.05).answers


@pytest.fixture(scope="session")
def default_fit(simulated_answers):
    return sem.fit(simulated_answers, model=DEFAULT_MODEL)


@pytest.fixture(scope="session")
def chain_model():
    """The true model of `simulate_chain`."""
    return "A =~ a1 + a2 + a3; B =~ b1 + b2 + b3; C =~ c1 + c2 + c3; B ~ A + x; C ~ B"


@pytest.fixture(scope="session")
def simulate_chain():
    """Simulate A -> B -> C with loadings of 0.8. The item b3 is reversed, c3 is continuous, and x affects B."""

    def simulate_rows(row_count, seed=0, first_path=0.5):
        rng = np.random.default_rng(seed)
        a_scores, covariate, b_residuals, c_residuals = rng.standard_normal((4, row_count))
        b_scores = first_path * a_scores + 0.3 * covariate + np.sqrt(0.91 - first_path**2) * b_residuals
        scores = {"a": a_scores, "b": b_scores, "c": 0.6 * b_scores + 0.8 * c_residuals}
        responses = pd.DataFrame(
            {
                f"{prefix}{number}": 0.8 * score + 0.6 * rng.standard_normal(row_count)
                for prefix, score in scores.items()
                for number in (1, 2, 3)
            }
        )
        answers = responses.apply(lambda column: np.digitize(column, [-1.2, -0.3, 0.4, 1.3]) - 2)
        return answers.assign(b3=-answers["b3"], c3=50 + 10 * responses["c3"], x=20 + 5 * covariate)

    return simulate_rows
