"""Scores of one predicted risk a subject, for one horizon."""

import numpy as np
import torch
from torch import Tensor

from .._utils.types import Vector
from ..data.weights import weighted_quantiles
from .cohort import Cohort, Status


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
    return weighted_quantiles(values, shares, population(cohort, status).detach().numpy())
