"""Weights for the kinds of member, from held-out rows."""

import numpy as np
from scipy.special import softmax

PRIOR_ROWS = 5  # Evens out the weights where few rows tell the members apart.
EM_STEPS = 200


def stacking_weights(log_likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mixture of candidates [candidates, rows] that best predicts held-out rows, by EM."""
    mixture = np.full(len(log_likelihoods), 1 / len(log_likelihoods))
    likelihoods = softmax(log_likelihoods, 0)
    for _ in range(EM_STEPS):
        counts = mixture * (likelihoods @ (weights / (mixture @ likelihoods))) + PRIOR_ROWS
        mixture = counts / counts.sum()
    return mixture
