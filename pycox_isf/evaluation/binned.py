"""Any outcomes and any model, reduced to constant hazards in shared bins.

No model can then win by its own grid, or by the shape of its density. With enough bins, the
marginal hazard is Turnbull's estimate for intervals, and the entry-adjusted curve for late rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._utils.types import Inputs
from .._utils.validation import NoScore
from ..data.outcomes import Outcomes
from ..data.weights import weighted_quantiles
from ..hazard.likelihood import log_likelihood_of_rates, piece_incidence
from ..hazard.recording import STRAGGLING, Recording
from ..hazard.target import Target, check_causes
from .adapters import Predictor
from .curve_frames import FLOAT32_TINY, cumulative_hazard
from .maximising import maximise

BINS = 20
EVENTS_PER_BIN = 5  # At least, on average.
HORIZON = 0.95  # The quantile of follow-up past which too few remain to judge by.
LEAST_STEP = 1e-7  # In a cumulative hazard; a float32 curve can show no smaller one.
PRIOR_EVENTS = 1e-3  # In each bin, which keeps an empty one's log hazard finite.


@dataclass(frozen=True)
class Predicted:
    """A model's curves at the edges: [subjects, edges], and [subjects, causes, edges]."""

    survival: np.ndarray
    incidence: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Predicted:
        return Predicted(self.survival[rows], self.incidence[rows])

    @property
    def steps(self) -> Tensor:
        """Each cause's cumulative hazard over each bin."""
        total = np.diff(cumulative_hazard(self.survival)).clip(LEAST_STEP)
        underflowed = self.survival[:, 1:] <= FLOAT32_TINY
        total = np.where(underflowed, np.maximum.accumulate(total, 1), total)
        gains = np.diff(self.incidence).clip(LEAST_STEP**2)
        return torch.from_numpy(total[:, None] * gains / gains.sum(1, keepdims=True))


@dataclass(frozen=True)
class Bins:
    """`target` holds the outcomes as positions, which count bins. *Steps* are hazards per bin."""

    edges: np.ndarray
    target: Target
    causes: int

    @classmethod
    def lay(cls, y: Outcomes, end: float | None = None, count: int = BINS) -> Bins:
        """Bins with equal numbers of events, up to `end` or to most of follow-up."""
        if end is None:
            end = float(weighted_quantiles(y.last_seen, HORIZON, y.counts))
        recording = Recording.learn(y)
        recorded = recording.read(y)
        if _straddles(recorded, end):
            end = recording.end_of_follow_up(y, STRAGGLING)
        times = np.r_[y.upper[y.upper < end], end]
        events = np.r_[y.counts[y.upper < end], 1]
        inner = np.unique(np.r_[times, y.lower[y.lower < end]])
        if not y.has_intervals or len(inner) > count:  # Otherwise, every visit is an edge.
            count = min(count, max(events.sum() // EVENTS_PER_BIN, 1))
            inner = weighted_quantiles(times, np.arange(1, count) / count, events)
        return cls._placed(recorded, np.unique(np.r_[y.origin, inner, end]))

    @classmethod
    def at(cls, y: Outcomes, edges: np.ndarray) -> Bins:
        return cls._placed(Recording.learn(y).read(y), edges)

    @classmethod
    def _placed(cls, y: Outcomes, edges: np.ndarray) -> Bins:
        """Rows are censored at the last edge.

        If that would hide an event from an interval, whose survivors stay in view, a last bin
        runs on to the last event.
        """
        if _straddles(y, edges[-1]):
            edges = np.r_[edges, y.upper[y.happened].max()]
        if len(edges) < 2:
            raise NoScore("These outcomes hold no time at risk.")
        seen = y.upper <= edges[-1]
        times = np.column_stack([y.entry, y.lower, np.where(seen, y.upper, y.lower)])
        bounds = np.interp(times, edges, np.arange(len(edges)))
        target = Target(torch.from_numpy(bounds), torch.from_numpy(seen * y.events))
        return cls(edges, target, y.causes)

    def __getitem__(self, rows: np.ndarray) -> Bins:
        return replace(self, target=self.target[rows])

    def read(self, predictor: Predictor, X: Inputs, cause: int | None = None) -> Predicted:
        """A model that knows no causes is taken to predict `cause`, if one is named."""
        if self.edges[0] > 0 or self.target.entry.any():
            predictor = predictor.late(self.edges[self.target.entry.long().numpy()])
        survival = predictor.survival(X, self.edges)
        if self.causes == 1:
            return Predicted(survival, 1 - survival[:, None])
        incidence = predictor.incidence(X, self.edges)
        if cause is not None and incidence.shape[1] == 1:
            incidence = incidence * (np.arange(1, self.causes + 1) == cause)[:, None]
        check_causes(self.causes, incidence.shape[1])
        return Predicted(survival, incidence)

    def log_likelihood(self, steps: Tensor, cause: int | None = None) -> Tensor:
        """Each row's, from steps [subjects or 1, causes, bins]. To a `cause`, the others censor."""
        steps = steps.expand(len(self.target), -1, -1)
        if cause is None:
            return log_likelihood_of_rates(steps, self._positions, self.target)
        own = Target(self.target.bounds, self.target.events == cause)
        return log_likelihood_of_rates(steps[:, [cause - 1]], self._positions, own)

    def observed(self, weights: Tensor) -> Tensor:
        """The likeliest steps [1, causes, bins] with no covariates."""
        rows = torch.column_stack([self.target.bounds, self.target.events])
        distinct, copy_of = np.unique(rows.numpy(), axis=0, return_inverse=True)
        bounds, events = torch.from_numpy(distinct).tensor_split([3], 1)
        merged = replace(self, target=Target(bounds, events[:, 0]))
        totals = weights.new_zeros(len(distinct)).index_add(0, torch.from_numpy(copy_of), weights)

        def height(logs: Tensor, totals: Tensor) -> Tensor:
            steps = logs.exp().view(1, self.causes, -1)
            return merged.log_likelihood(steps) @ totals + PRIOR_EVENTS * (logs - logs.exp()).sum()

        fixed = totals.detach()
        overall = (fixed @ (events[:, 0] > 0).double() + PRIOR_EVENTS) / (
            fixed @ merged.target.exposure + PRIOR_EVENTS
        )
        start = (overall / self.causes).log().repeat(self.causes * (len(self.edges) - 1))
        return maximise(height, start, totals).exp().view(1, self.causes, -1)

    def expected(self, predicted: Predicted, weights: Tensor) -> Tensor:
        """The steps [1, causes, bins] that `observed` should find, if the model is right.

        That is the mean hazard of those at risk. With no late entry the model itself tells who
        they are, and this gives the mean curve.
        """
        steps = predicted.steps
        if self.target.entry.any():
            stop = self.target.entry + self.target.exposure
            exposure = self._positions.clamp(self.target.entry[:, None], stop[:, None]).diff()
            at_risk = (exposure * weights[:, None])[:, None]
            return ((at_risk * steps).sum(0) / (at_risk.sum(0) + LEAST_STEP))[None]
        gains = torch.tensordot(weights / weights.sum(), piece_incidence(steps), 1)
        survival = weights / weights.sum() @ (-steps.sum(1).cumsum(1)).exp()
        total = -survival.log().diff(prepend=survival.new_zeros(1))
        return (total * gains / gains.sum(0).clamp(min=LEAST_STEP**2))[None]

    def risk(self, steps: Tensor, times: np.ndarray, cause: int | None) -> Tensor:
        """The incidence [times] of a cause, or of any, under steps [1, causes, bins]."""
        reached = torch.from_numpy(np.interp(times, self.edges, self._positions))
        by_cause = piece_incidence(
            steps * self._positions.minimum(reached[:, None]).diff()[:, None]
        ).sum(-1)
        return by_cause.sum(1) if cause is None else by_cause[:, cause - 1]

    def gain(self, steps: Tensor, weights: Tensor, y: Outcomes) -> Tensor:
        """In log-likelihood per subject, over the true curve with no covariates."""
        marginal = self.observed(weights.detach())
        gains = self.log_likelihood(steps) - self.log_likelihood(marginal)
        # Being fitted to these rows, the marginal curve is too likely by half a nat a step.
        return per_subject(gains, weights, y) + marginal.numel() / 2 / y.subject_counts.sum()

    @property
    def _positions(self) -> Tensor:
        return torch.from_numpy(np.arange(len(self.edges), dtype=float))


def likelihood_gain(predictor: Predictor, X: Inputs, y: Outcomes, weights: np.ndarray) -> float:
    bins = Bins.lay(y)
    steps = bins.read(predictor, X).steps
    return float(bins.gain(steps, torch.from_numpy(weights), y))


def per_subject(by_row: Tensor, weights: Tensor, y: Outcomes) -> Tensor:
    codes = y.subject_codes
    return by_row @ weights / (weights / torch.from_numpy(np.bincount(codes)[codes])).sum()


def _straddles(y: Outcomes, time: float) -> bool:
    return bool((y.happened & (y.lower < time) & (time < y.upper)).any())
