"""The hazard with no regard to covariates, from which a net starts.

It is smooth in the user's time, whatever the cells' widths, but keeps any heap that is not noise.
A net is too smooth a function of position to learn either thing.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import find_objects, label
from scipy.special import betainc
from torch import Tensor

from ..hazard.grid import Grid
from ..hazard.nodes import across_cuts, with_middles
from ..hazard.target import Target
from . import smoothing

PRIOR_EVENTS = 0.5  # Of each cause, so that no rate is 0.
FEW_AT_RISK = 5
MAX_KNOTS = 128  # Of the smooth curve; a finer grid's cells are pooled.
HEAP_P_VALUE = 1e-4
HEAP_NEIGHBOURS = 2  # On each side.
EM_ROUNDS = 3  # Each chooses the smoothness afresh.
EM_STEPS = 30
SETTLED = 0.01  # Standard errors by which expected counts still move when they have converged.
MAX_CUT_RATIO = 1.25  # So a cut's rate is under 2.5 times its cells', and the middles positive.
TRACE = 1e-9  # Of a subject: keeps an empty cell in the fit.
LEAST_RATE = 1e-12  # Per cell.


def marginal_rate(target: Target, causes: int) -> Tensor:
    """Each cause's events per cell at risk."""
    target = target.to(torch.float64)
    weights = target.row_weights
    happened = torch.stack([target.events == cause + 1 for cause in range(causes)])
    events = happened.to(weights) @ weights
    return (events + PRIOR_EVENTS) / (target.exposure @ weights + PRIOR_EVENTS)


class Marginal(NamedTuple):
    rates: np.ndarray  # Per position, [causes, nodes].
    events: np.ndarray  # In each cell; those of an interval are spread over it.
    heaps: np.ndarray  # The events in each cell that is a heap of some cause, and else 0.

    def largest_heaps(self, most: int) -> np.ndarray:
        """Their cells."""
        return np.argsort(-self.heaps, kind="stable")[: min(np.count_nonzero(self.heaps), most)]


def marginal_hazard(target: Target, grid: Grid, causes: int) -> Marginal:
    tally = _Tally(target.to(torch.float64), grid, causes)
    rates, events, heaps = tally.cell_rates()
    return Marginal(np.array([_at_nodes(own, grid.widths) for own in rates]), events, heaps)


class _Tally:
    """Events and exposure by cell, with times as cells and their fractions.

    An event in an interval is the first of a Poisson process that fired there at least once. So
    the row is exposed to the interval's end, and only the expected counts depend on the rates.
    """

    def __init__(self, target: Target, grid: Grid, causes: int) -> None:
        self.grid = grid
        self.edges = np.arange(grid.cells + 1)
        weights = target.row_weights.numpy()
        entry, lower, upper = target.bounds.numpy().T
        self.exposure = self._covered(self._in_cells(entry), self._in_cells(upper), weights)

        self.present = self._covered(np.floor(entry), np.ceil(upper), weights)

        cause = target.events.long().numpy() - 1
        exact = (cause >= 0) & (lower == upper)
        self.exact = np.zeros((causes, grid.cells))
        cell = (np.ceil(upper[exact]) - 1).clip(0).astype(int)
        np.add.at(self.exact, (cause[exact], cell), weights[exact])

        rows = pd.Series(weights[(cause >= 0) & ~exact])
        keys = [column[(cause >= 0) & ~exact] for column in (cause, lower, upper)]
        intervals = rows.groupby(keys).sum()
        self.cause, lower, upper = (
            intervals.index.get_level_values(k).to_numpy() for k in range(3)
        )
        self.lower = self._in_cells(lower)
        self.upper = self._in_cells(upper)
        self.weights = intervals.to_numpy()

    def cell_rates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cause's cumulative hazard over each cell, by EM; all events, and the heaps'."""
        flat = self.grid.widths / self.grid.span
        rates = np.tile(flat, (len(self.exact), 1))
        counts = self._expected_counts(rates)
        for _ in range(EM_ROUNDS):
            chosen_for = counts
            smoothers = [_Smoother(own, self.exposure, self.grid) for own in counts]
            for _ in range(EM_STEPS):
                rates = np.array([s.rates(own) for s, own in zip(smoothers, counts, strict=True)])
                previous = counts
                counts = self._expected_counts(rates)
                if _within_noise(counts, previous, SETTLED):
                    break
            if _within_noise(counts, chosen_for, 1):
                break
        heaps = (counts * [smoother.heaps for smoother in smoothers]).sum(0)
        return rates * self._doubt(rates.sum(0), counts.sum(0)), counts.sum(0), heaps

    def _doubt(self, rates: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Factors for the stretches that few pass through before more enter.

        There the smooth curve is a guess. What it holds beyond the Nelson-Aalen estimate counts
        as if `FEW_AT_RISK` had survived it, under a gamma frailty; so that excess stays under
        1 / `FEW_AT_RISK`, however long the stretch is.
        """
        factors = np.ones(len(rates))
        stretches, _ = label(self.exposure < FEW_AT_RISK)
        for (cells,) in find_objects(stretches):
            if cells.stop == len(rates):
                continue
            seen = (counts[cells] / self.present[cells].clip(1)).sum()
            guessed = max(1 - seen / rates[cells].sum(), 0)
            steps = FEW_AT_RISK * guessed * rates[cells]
            ahead = np.flip(np.flip(steps).cumsum())
            factors[cells] = 1 - guessed + guessed / ((1 + ahead) * (1 + ahead - steps))
        return factors

    def _expected_counts(self, rates: np.ndarray) -> np.ndarray:
        total = rates.sum(0)
        within = self._integral(total)
        # The first event has the row's cause, and any further ones have any.
        further = 1 / -np.expm1(-within) - 1 / within
        counts = self.exact + rates * self._covered(self.lower, self.upper, self.weights * further)
        for cause, own in enumerate(rates):
            first = self.weights * (self.cause == cause) / self._integral(own)
            counts[cause] += own * self._covered(self.lower, self.upper, first)
        return counts.clip(0)

    def _integral(self, rates: np.ndarray) -> np.ndarray:
        reached = np.r_[0, rates.cumsum()]
        lower, upper = (np.interp(bound, self.edges, reached) for bound in (self.lower, self.upper))
        return (upper - lower).clip(LEAST_RATE)

    def _in_cells(self, positions: np.ndarray) -> np.ndarray:
        return np.interp(self.grid.time(positions), self.grid.cuts, self.edges)

    def _covered(self, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted share of each cell that the spans cover."""
        size = len(self.edges)
        covered = np.zeros(size)
        for sign, bound in (1, starts), (-1, ends):
            cell = bound.astype(int)
            covered += sign * np.bincount(cell, weights, size).cumsum()
            covered -= sign * np.bincount(cell, weights * (bound - cell), size)
        return covered[:-1].clip(0)


class _Knots(NamedTuple):
    of_cell: np.ndarray
    times: np.ndarray


class _Smoother:
    """From one cause's counts to its rates per cell, at a smoothness chosen on the first counts."""

    def __init__(self, counts: np.ndarray, exposure: np.ndarray, grid: Grid) -> None:
        self.widths = grid.widths
        self.middles = grid.cuts[:-1] + grid.widths / 2 - min(grid.origin, 0)
        # The curve spans the cells up to the last with anyone at risk, and stays level after them.
        last = np.argmax(exposure.cumsum() > (1 - TRACE) * exposure.sum())
        followed = np.arange(grid.cells) <= last
        self.at_risk = (exposure + TRACE * followed) * grid.widths
        self.heaps = _heaps(counts, self.at_risk)
        self.smooth = followed & ~self.heaps
        self.knots = self._pool(counts[self.smooth], self.middles[self.smooth])
        self.exposure = self._by_knot(self.at_risk)
        pooled = self._with_prior(counts)
        self.prior = smoothing.choose_prior(self.knots.times, pooled, self.exposure)
        self.log_rates = smoothing.flat_log_rates(pooled, self.exposure)

    def rates(self, counts: np.ndarray) -> np.ndarray:
        pooled = self._with_prior(counts)
        self.log_rates = smoothing.fit(self.prior, pooled, self.exposure, self.log_rates)
        hazard = np.exp(np.interp(self.middles, self.knots.times, self.log_rates))
        hazard[self.heaps] = counts[self.heaps] / self.at_risk[self.heaps]
        return (hazard * self.widths).clip(LEAST_RATE)

    def _with_prior(self, counts: np.ndarray) -> np.ndarray:
        return self._by_knot(counts) + PRIOR_EVENTS * self.exposure / self.exposure.sum()

    def _by_knot(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.knots.of_cell, values[self.smooth])

    @staticmethod
    def _pool(counts: np.ndarray, middles: np.ndarray) -> _Knots:
        """A knot for each cell or, if they are many, for runs that are short where events crowd."""
        of_cell = np.arange(len(counts))
        if len(counts) > MAX_KNOTS:
            progress = (counts + counts.mean() + TRACE).cumsum()
            _, of_cell = np.unique(
                np.ceil(MAX_KNOTS * progress / progress[-1]), return_inverse=True
            )
        return _Knots(of_cell, np.bincount(of_cell, middles) / np.bincount(of_cell))


def _heaps(counts: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    """The cells with far more events than their neighbours on either side would lead to."""
    heaps = (counts > 0) & (at_risk > 0) & (np.count_nonzero(at_risk) > 1)
    events, time = (
        sliding_window_view(np.pad(values, HEAP_NEIGHBOURS), 2 * HEAP_NEIGHBOURS + 1)
        for values in (counts, at_risk)
    )
    for side in slice(HEAP_NEIGHBOURS), slice(-HEAP_NEIGHBOURS, None):
        their_events = events[:, side].sum(1)
        their_time = time[:, side].sum(1)
        share = at_risk / (at_risk + their_time).clip(np.finfo(float).tiny)
        as_many_by_chance = betainc(counts, their_events + 1, share)  # A binomial tail.
        heaps &= (as_many_by_chance < HEAP_P_VALUE) | (their_time == 0)
    return heaps


def _within_noise(counts: np.ndarray, others: np.ndarray, errors: float) -> bool:
    return bool((np.abs(counts - others) <= errors * np.sqrt(counts + 1)).all())


def _at_nodes(rates: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Rates per position that keep each cell's integral, and follow the hazard across the cuts."""
    hazards = across_cuts(rates / widths)
    hazards[[0, -1]] *= hazards[[0, -1]] / hazards[[1, -2]]  # The trend goes on to each end.
    at_cuts = np.minimum(hazards * across_cuts(widths), MAX_CUT_RATIO * across_cuts(rates))
    return with_middles(at_cuts, rates)
