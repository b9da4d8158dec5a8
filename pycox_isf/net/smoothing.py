"""A smooth curve through counts, as smooth as they allow.

The log rate has a random walk of the second order as its prior. What that leaves free is a straight
line in time (Gompertz) or in log time (Weibull); so where data are thin, the curve goes on as such
a law would. The marginal likelihood picks the law, and the walk's stiffness.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

STIFFNESSES = 10.0 ** np.arange(7, -3, -1)
WORTH_ROUGHNESS = 1.0  # Nats by which a rougher curve must be likelier.
USUAL_RANGE = 5.0  # Of the log rate over all times; it holds the line back where events are few.
MAX_STEP = 2.0
MAX_NEWTON_STEPS = 50
LEAST_GAIN = 1e-3  # Nats that a further step would gain.


def choose_prior(times: np.ndarray, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The precision matrix, of log rates at positive `times`, that makes the counts likeliest."""
    steps = np.diff(np.eye(len(times)), axis=0)
    drift = steps.T @ steps
    laws = [_bending(steps, clock) for clock in (times, np.log(times))]
    log_rates = [flat_log_rates(counts, exposure)] * len(laws)
    best = drift
    to_beat = -np.inf
    for stiffness in STIFFNESSES:
        flatness = min(stiffness, len(times) / USUAL_RANGE**2)
        priors = [stiffness * bending + flatness * drift for bending in laws]
        log_rates = [fit(p, counts, exposure, r) for p, r in zip(priors, log_rates, strict=True)]
        scores = [_evidence(p, counts, exposure, r) for p, r in zip(priors, log_rates, strict=True)]
        if max(scores) > to_beat:
            best = priors[int(np.argmax(scores))]
            to_beat = max(scores) + WORTH_ROUGHNESS
    return best


def flat_log_rates(counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    return np.full(len(counts), np.log(counts.sum() / exposure.sum()))


def fit(
    prior: np.ndarray, counts: np.ndarray, exposure: np.ndarray, log_rates: np.ndarray
) -> np.ndarray:
    """The posterior mode of Poisson counts, by Newton's method from `log_rates`."""
    for _ in range(MAX_NEWTON_STEPS):
        expected = exposure * np.exp(log_rates)
        slope = counts - expected - prior @ (log_rates - log_rates.mean())
        step = cho_solve(_factor(prior + np.diag(expected)), slope, check_finite=False)
        log_rates = log_rates + step / max(1, np.abs(step).max() / MAX_STEP)
        if slope @ step < LEAST_GAIN:
            break
    return log_rates


def _bending(steps: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """The squared changes of slope, each scaled by the local spacing, as a quadratic form."""
    gaps = np.diff(clock)
    spacing = 2 / (1 / gaps[:-1] + 1 / gaps[1:])
    bends = np.diff(steps / gaps[:, None], axis=0) * spacing[:, None]
    return bends.T @ bends


def _evidence(
    prior: np.ndarray, counts: np.ndarray, exposure: np.ndarray, log_rates: np.ndarray
) -> float:
    """Laplace's approximation to the log marginal likelihood, up to a constant."""
    expected = exposure * np.exp(log_rates)
    centred = log_rates - log_rates.mean()
    at_mode = counts @ log_rates - expected.sum() - centred @ prior @ centred / 2
    # The prior leaves the level free, so one rate is pinned.
    return at_mode + _half_log_det(prior[1:, 1:]) - _half_log_det(prior + np.diag(expected))


def _factor(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    return cho_factor(matrix, check_finite=False)


def _half_log_det(matrix: np.ndarray) -> float:
    root, _ = _factor(matrix)
    return np.log(root.diagonal()).sum()
