"""The nets' share in the blend, from held-out rows."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

SHARES = np.linspace(0, 1, 6)
FINE_SHARES = np.linspace(0, 1, 101)
USUAL_SHARE = 0.75  # Where events are many.
HALF_TRUST_EVENTS = 700  # Of each cause.
SHARE_DEVIATION = 0.15


def nets_share(log_likelihood: Callable[[float], float], events: float) -> float:
    """The posterior mean. Few rows cannot tell the members apart, nor do they repay a net."""
    curve = np.polynomial.Polynomial.fit(SHARES, [log_likelihood(share) for share in SHARES], 3)
    usual = USUAL_SHARE * events / (events + HALF_TRUST_EVENTS)
    log_prior = -(((FINE_SHARES - usual) / SHARE_DEVIATION) ** 2) / 2
    return float(softmax(curve(FINE_SHARES) + log_prior) @ FINE_SHARES)
