"""Scores of one predicted risk a subject, for one horizon."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .._utils.types import Vector
from ..data.outcomes import Outcomes
from ..data.weights import read_weights
from .cohort import Cohort, Status
from .pairs import Pairing, pairings, sums_before

ROUND_OFF = 1e-10  # In a sum of shares.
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
    risk: np.ndarray, y: Outcomes, weights: np.ndarray | None = None, cause: int | None = None
) -> float:
    cohort = Cohort(y, torch.from_numpy(read_weights(weights, len(y))), cause)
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


def no_pairs() -> ValueError:
    return ValueError("No pair is comparable: concordance needs an event and a later time.")


def auc(status: Status, risk: np.ndarray) -> Tensor:
    """The chance that a case has a higher risk than anyone who is none, at one time."""
    distinct, ranks = np.unique(risk, return_inverse=True)
    empty = status.weights.new_zeros(len(distinct))
    cases, others = (
        empty.index_add(0, torch.from_numpy(ranks), (status.weights * own).flatten())
        for own in (status.is_case, ~status.is_case)
    )
    return cases @ (others.cumsum(0) - others / 2) / (cases.sum() * others.sum())


def mean(status: Status, values: Tensor) -> Tensor:
    """Over all subjects, seen or not."""
    return (status.weights * values).sum(-1) / status.weights.sum(-1)


def observed_risk(status: Status) -> Tensor:
    """With the cohort's own censoring, this is Kaplan-Meier's or Aalen-Johansen's estimate."""
    return mean(status, status.is_case)


def squared_error(is_case: Tensor, risk: Tensor) -> Tensor:
    return (is_case.to(risk) - risk).square()


def population(cohort: Cohort, status: Status) -> Tensor:
    """Weights for a mean over predictions. Late entrants are survivors, and so no fair sample."""
    return status.weights.flatten() if cohort.y.entry.any() else cohort.weights


def quantiles(cohort: Cohort, status: Status, values: np.ndarray, shares: Vector) -> np.ndarray:
    weights = population(cohort, status).detach().numpy()
    return np.quantile(
        values, np.subtract(shares, ROUND_OFF), weights=weights, method="inverted_cdf"
    )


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
