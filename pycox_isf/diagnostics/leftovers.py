"""What a model of the outcome has left of each column's own effect.

A model that predicts well shrinks, and so does one of the treatment. The product of their errors
is a doubly robust estimate's bias, and a second fit with hardly any shrinkage removes most of it.
"""

import numpy as np
from scipy import optimize, stats
from sklearn.preprocessing import SplineTransformer

KNOTS = 4
LEAST_PENALTY = 1.0
ROWS_PER_FREEDOM = 10  # So the fit adds at most a tenth to the variance.


def refit(
    x: np.ndarray, treated: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress `residuals` [subjects, times] on the treatment and a spline of each column's rank.

    Returns the treatment's coefficient at each time, and each subject's residual from the fit to
    all the others.
    """
    splines = np.asarray(SplineTransformer(KNOTS).fit_transform(stats.rankdata(x, axis=0)))
    arms = np.column_stack([~treated, treated]).astype(float)
    arm_means = np.linalg.pinv(arms)
    axes, sizes, directions = np.linalg.svd(splines - arms @ (arm_means @ splines), False)
    damped = sizes / (sizes**2 + _penalty(sizes, len(x) / ROWS_PER_FREEDOM))
    coefficients = directions.T @ (damped[:, None] * (axes.T @ residuals))

    left = residuals - splines @ coefficients
    control, active = levels = arm_means @ left
    leverage = axes**2 @ (sizes * damped) + arm_means.sum(0)
    return active - control, (left - arms @ levels) / (1 - leverage[:, None])


def _penalty(sizes: np.ndarray, freedom: float) -> float:
    """The ridge penalty that leaves no more than these degrees of freedom."""

    def excess(penalty: float) -> float:
        return np.sum(sizes**2 / (sizes**2 + penalty)) - freedom

    if excess(LEAST_PENALTY) <= 0:
        return LEAST_PENALTY
    return optimize.brentq(excess, LEAST_PENALTY, np.sum(sizes**2))
