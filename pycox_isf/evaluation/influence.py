"""Intervals without resampling.

A score's slope in a row's weight is that row's influence (the infinitesimal jackknife). Autograd
finds it through everything that the score estimates, censoring included.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from .._utils.types import Inputs, Vector
from .._utils.validation import central_interval, same_length
from ..data.frames import as_pandas, as_table
from ..data.outcomes import Outcomes, read_subjects
from ..data.repeats import Cells
from ..data.trees import first_leaf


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
    """The independent parts of a sample.

    Arguments:
        weights: each row's.
        groups: codes of the rows that were sampled together.
        counted: whether a row of weight 3 is three units, rather than one that matters more.
    """

    def __init__(
        self, weights: np.ndarray, groups: np.ndarray | None = None, counted: bool = False
    ) -> None:
        self.weights = torch.tensor(weights, dtype=torch.float64, requires_grad=True)
        self.groups = groups
        self.sizes = np.sqrt(weights) if counted and groups is None else weights
        codes = np.arange(len(weights)) if groups is None else groups
        self.count = weights.sum() if counted and groups is None else len(set(codes[weights > 0]))

    @classmethod
    def of(cls, X: Inputs, y: Outcomes, weights: np.ndarray, groups: Vector | None) -> Units:
        """Groups, or else subjects, or else rows or what they count."""
        if groups is not None:
            _, codes = read_subjects(groups, "group")
            same_length(groups=codes, y=y)
            return cls(weights, codes)
        if y.has_paths:
            return cls(weights, y.subject_codes)
        features = as_pandas(first_leaf(X))
        if (weights == 1).all() or len(getattr(features, "shape", ())) != 2:
            return cls(weights)
        counted = weights > 0
        patterns = pd.util.hash_pandas_object(as_table(features), index=False).to_numpy()
        cells = Cells.find(patterns[counted], y[counted])
        return cls(weights, counted=cells.are_counts(weights[counted]))

    def estimate(self, scores: Tensor) -> Estimate:
        """`scores` must have been computed from `weights`."""
        influences = [self._influences(self.slopes(score)) for score in scores.flatten()]
        value = scores.detach().numpy()
        return Estimate(value, np.reshape(influences, (*value.shape, -1)), self.count)

    def slopes(self, score: Tensor) -> np.ndarray:
        if not (score.requires_grad and score.isfinite()):
            return np.full(len(self.weights), np.nan)
        return torch.autograd.grad(score, self.weights, retain_graph=True)[0].numpy()

    def _influences(self, slopes: np.ndarray) -> np.ndarray:
        by_row = self.sizes * slopes
        return by_row if self.groups is None else np.bincount(self.groups, by_row)


@contextmanager
def differentiating() -> Iterator[None]:
    """Whatever mode the caller has put torch in."""
    with torch.inference_mode(False), torch.enable_grad():
        yield
