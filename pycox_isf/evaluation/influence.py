"""Intervals without resampling.

A score's slope in a row's weight is that row's influence (the infinitesimal jackknife). Autograd
finds it through everything that the score estimates, censoring included.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._utils.types import Vector
from .._utils.validation import central_interval, same_length
from ..data.outcomes import Outcomes, read_subjects


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Scale(NamedTuple):
    """A transformation under which an estimate is nearly normal, with its slope and inverse."""

    there: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]


PLAIN = Scale(np.positive, np.ones_like, np.positive)
POSITIVE = Scale(np.log, np.reciprocal, np.exp)
SHARE = Scale(special.logit, lambda p: 1 / (p * (1 - p)), special.expit)
BELOW_ONE = Scale(lambda x: -np.log1p(-x), lambda x: 1 / (1 - x), lambda z: -np.expm1(-z))
RISK = Scale(
    lambda p: np.log(-np.log1p(-p)),
    lambda p: 1 / ((p - 1) * np.log1p(-p)),
    lambda z: -np.expm1(-np.exp(z)),
)


@dataclass(frozen=True)
class Estimate:
    """Values, and the `influences` [..., units] whose squares sum to each one's variance."""

    value: np.ndarray
    influences: np.ndarray
    units: float

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.influences - other.influences, self.units)

    @property
    def error(self) -> np.ndarray:
        return np.sqrt(np.square(self.influences).sum(-1) * self.units / max(self.units - 1, 1))

    def interval(self, level: float, scale: Scale = PLAIN) -> np.ndarray:
        """The estimate, the low and the high limit, along a new first axis."""
        _, high = central_interval(level)
        half = special.stdtrit(self.units - 1, high) * self.error
        with np.errstate(all="ignore"):  # At the edge of its range, an estimate has no limits.
            centre = scale.there(self.value)
            half = half * scale.slope(self.value)
            return np.array([self.value, scale.back(centre - half), scale.back(centre + half)])


class Units:
    """The independent parts of a sample: its groups, or else its subjects.

    Arguments:
        y: the rows' outcomes, with their counts.
        weights: each row's total.
        groups: labels of the rows that were sampled together.
    """

    def __init__(self, y: Outcomes, weights: np.ndarray, groups: Vector | None = None) -> None:
        self.weights = torch.from_numpy(weights).requires_grad_()
        if groups is None:
            self.codes = y.subject_codes
            self.counts = y.subject_counts
        else:
            _, self.codes = read_subjects(groups, "group")
            same_length(groups=self.codes, y=y)
            self.counts = np.sign(np.bincount(self.codes, weights))

    def effective_size(self, rows: np.ndarray) -> float:
        """Kish's effective sample size of some rows."""
        total = self.weights.detach().numpy() @ rows
        return total and total**2 / np.square(self._influences(rows)).sum()

    def estimate(self, scores: Tensor) -> Estimate:
        """`scores` must have been computed from `weights`."""
        influences = [self._influences(self.slopes(score)) for score in scores.flatten()]
        value = scores.detach().numpy()
        return Estimate(value, np.reshape(influences, (*value.shape, -1)), self.counts.sum())

    def slopes(self, score: Tensor) -> np.ndarray:
        if not (score.requires_grad and score.isfinite()):
            return np.full(len(self.weights), np.nan)
        return torch.autograd.grad(score, self.weights, retain_graph=True)[0].numpy()

    def _influences(self, slopes: np.ndarray) -> np.ndarray:
        by_unit = np.bincount(self.codes, self.weights.detach().numpy() * slopes)
        return by_unit / np.sqrt(self.counts.clip(1))


@contextmanager
def differentiating() -> Iterator[None]:
    """Whatever mode the caller has put torch in."""
    with torch.inference_mode(False), torch.enable_grad():
        yield
