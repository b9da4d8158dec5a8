"""The concordance of one predicted risk a subject: Harrell's, Uno's and Wolbers'."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .._utils.validation import NoScore
from ..data.outcomes import Outcomes
from .cohort import Cohort
from .pairs import Pairing, pairings, sums_before

NO_PAIRS = 1e-12  # Of the weight of all pairs: what is left where entries cancel exits.


def concordance(
    cohort: Cohort, risk: np.ndarray, horizon: float = np.inf, uno: bool = False
) -> Tensor:
    """The share of pairs in which the case has the higher risk; NaN if there are none."""
    _, ranks = np.unique(-risk, return_inverse=True)
    sums = (_pair_sums(pairing, ranks) for pairing in pairings(cohort, horizon, uno))
    credit, pairs = sum(sums, cohort.weights.new_zeros(2))
    return credit / pairs.where(pairs > NO_PAIRS * cohort.weights.sum() ** 2, torch.nan)


def harrells_concordance(
    risk: np.ndarray, y: Outcomes, weights: np.ndarray, cause: int | None = None
) -> float:
    cohort = Cohort(y, torch.from_numpy(weights), cause)
    return checked(concordance(cohort, risk))


def checked(found: Tensor) -> float:
    """A concordance as a number, or an error if it had no pairs."""
    if found.isnan():
        raise no_pairs()
    return float(found)


def over_causes(concordance_of: Callable[[int], float], y: Outcomes, weights: np.ndarray) -> float:
    """The mean of each cause's concordance by its events, so that a rare one cannot sway it."""
    events = np.bincount(y.events, weights * y.happened)
    causes = np.flatnonzero(events)
    if not len(causes):
        raise no_pairs()
    return float(np.average([concordance_of(int(k)) for k in causes], weights=events[causes]))


def no_pairs() -> NoScore:
    return NoScore("No pair is comparable: concordance needs an event and a later time.")


def _pair_sums(pairing: Pairing, ranks: np.ndarray) -> Tensor:
    """The credit and the pairs. Both are linear in the cases' weights, and in the ends'."""
    ends = pairing.ends
    of_cases = ranks[pairing.cases]
    of_ends = ranks[ends.subjects]
    case_weights = pairing.weights.detach()
    by_end = sums_before(pairing.times, of_cases, case_weights.numpy(), ends.times, of_ends)
    sums = _credit(by_end) @ ends.weights
    if not pairing.weights.requires_grad:
        return sums
    top = ranks.max()
    end_weights = ends.weights.detach().numpy()
    by_case = sums_before(-ends.times, top - of_ends, end_weights, -pairing.times, top - of_cases)
    return sums + _credit(by_case) @ (pairing.weights - case_weights)


def _credit(sums: np.ndarray) -> Tensor:
    right, equal, pairs = sums
    return torch.from_numpy(np.array([right + equal / 2, pairs]))
