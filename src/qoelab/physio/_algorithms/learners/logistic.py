"""Multinomial logistic regression with balanced class weights and an L2 penalty, as scikit-learn defines it."""

import warnings

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray

#: The logit of a class without training trials. Its probability underflows to 0.
_ABSENT_CLASS_LOGIT = -1e3

#: Newton's method is faster than L-BFGS up to this number of coefficients. It also needs no import of scikit-learn,
#: which takes longer than all fits of a small study.
_MAX_NEWTON_COEFFICIENT_COUNT = 400

_MAX_NEWTON_ITERATION_COUNT = 100

#: A step that is predicted to reduce the loss by less than this is the last.
_LOSS_TOLERANCE = 1e-8


def fit_logistic_regression(X: FloatArray, y: IntArray, class_count: int, l2: float) -> tuple[FloatArray, FloatArray]:
    """Fit the coefficients by feature and class, and the intercept of each class."""
    present_classes, class_ids = np.unique(y, return_inverse=True)
    parameters = np.zeros((X.shape[1] + 1, class_count))
    parameters[-1] = _ABSENT_CLASS_LOGIT
    is_small = X.shape[1] * len(present_classes) <= _MAX_NEWTON_COEFFICIENT_COUNT
    solve = _solve_with_newton if is_small else _solve_with_lbfgs
    parameters[:, present_classes] = solve(X, class_ids, l2) if len(present_classes) > 1 else 0
    return parameters[:-1], parameters[-1]


def compute_log_softmax(logits: FloatArray) -> FloatArray:
    """Convert each row of `logits` to the logarithms of probabilities."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _solve_with_newton(X: FloatArray, y: IntArray, l2: float) -> FloatArray:
    """Compute the parameters by feature and class, with the intercepts as the last row."""
    class_sizes = np.bincount(y)
    class_count = len(class_sizes)
    design_matrix = np.column_stack([X, np.ones(len(X))])
    trial_weights = len(y) / (class_count * class_sizes[y, None])
    weighted_labels = trial_weights * np.eye(class_count)[y]
    # For two classes, scikit-learn penalizes the difference of their coefficients, which is twice as strong.
    penalties = np.append(np.full(X.shape[1], 2 * l2 if class_count == 2 else l2), 0)[:, None]

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = compute_log_softmax(design_matrix @ parameters)
        loss = (penalties * parameters**2).sum() / 2 - (weighted_labels * log_probabilities).sum()
        return loss, np.exp(log_probabilities)

    parameters: FloatArray = np.zeros((len(penalties), class_count))
    loss, probabilities = compute_loss(parameters)
    for _ in range(_MAX_NEWTON_ITERATION_COUNT):
        gradient = design_matrix.T @ (trial_weights * probabilities - weighted_labels) + penalties * parameters
        hessian = _compute_hessian(design_matrix, trial_weights, probabilities, penalties)
        step = np.linalg.solve(hessian, gradient.T.ravel()).reshape(class_count, -1).T
        previous_loss = loss
        while (gradient * step).sum() > _LOSS_TOLERANCE:
            loss, probabilities = compute_loss(parameters - step)
            if loss < previous_loss:
                break
            step /= 2
        parameters = parameters - step
        if not loss < previous_loss:
            break
    return parameters


def _compute_hessian(
    design_matrix: FloatArray, trial_weights: FloatArray, probabilities: FloatArray, penalties: FloatArray
) -> FloatArray:
    """Compute the Hessian of the loss, with the parameters in the order of class and then feature."""
    trial_count, column_count = design_matrix.shape
    scaled_rows = np.sqrt(trial_weights) * design_matrix
    rows_by_class = (probabilities[:, :, None] * scaled_rows[:, None]).reshape(trial_count, -1)
    hessian: FloatArray = -(rows_by_class.T @ rows_by_class)
    for start in range(0, len(hessian), column_count):
        block = slice(start, start + column_count)
        hessian[block, block] += rows_by_class[:, block].T @ scaled_rows + np.diagflat(penalties)
    # The loss does not depend on the sum of the intercepts. This term makes the matrix regular and holds that sum at 0.
    intercepts = slice(column_count - 1, None, column_count)
    hessian[intercepts, intercepts] += 1
    return hessian


def _solve_with_lbfgs(X: FloatArray, y: IntArray, l2: float) -> FloatArray:
    """Compute the same parameters as `_solve_with_newton`."""
    from sklearn.linear_model import LogisticRegression

    regression = LogisticRegression(alpha=l2, class_weight="balanced", max_iter=1000)
    with warnings.catch_warnings(action="ignore"):  # it warns when it stops at `max_iter`
        regression.fit(X, y)
    parameters = np.zeros((X.shape[1] + 1, len(regression.classes_)))
    # Of two classes, only the second has coefficients.
    parameters[:, -len(regression.coef_) :] = np.vstack([regression.coef_.T, regression.intercept_])
    return parameters
