"""Every answer about a batch of subjects, from their cumulative hazard."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .grid import Grid, piece_edges, piece_of
from .likelihood import at_least_float32, log_likelihood, piece_incidence
from .target import Target

SMALLEST = 1e-300  # Stands in for a divisor of 0.


class Curves:
    """The piecewise linear cumulative hazard that `logits` [n, causes, nodes] define on `grid`.

    `sub` says how many of the grid's cells make one of the net's. Times are vectors, shared by all
    subjects, or columns [n, 1]. `given` is a time survived so far. Results are float64, with a row
    per subject.
    """

    def __init__(self, logits: Tensor, grid: Grid, sub: int = 1) -> None:
        self.logits = logits
        self.grid = grid
        self.sub = sub
        self.by_cause = (F.softplus(at_least_float32(logits)) / sub).double()
        self.rates = self.by_cause[:, 0] if logits.shape[1] == 1 else self.by_cause.sum(1)
        self.edges = piece_edges(logits.shape[-1], self.rates)
        self.at_edges = F.pad((self.rates * self.edges.diff()).cumsum(1), (1, 0))

    def __len__(self) -> int:
        return len(self.rates)

    def cumulative_hazard(self, times: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        piece, fraction = self._locate(times)
        total = torch.lerp(_pick(self.at_edges, piece), _pick(self.at_edges, piece + 1), fraction)
        return total if given is None else (total - self.cumulative_hazard(given)).clamp(min=0)

    def survival(self, times: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        return torch.exp(-self.cumulative_hazard(times, given))

    def incidence(self, times: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        """The probability [n, causes, times] of each cause by each time."""
        reached = self.at_edges
        if given is not None:
            reached = (reached - self.cumulative_hazard(given)).clamp(min=0)
        steps = reached.diff()[:, None]
        shares = self._shares()
        at_edges = F.pad(piece_incidence(shares * steps, steps).cumsum(-1), (1, 0))
        piece, _ = self._locate(times)
        drop = torch.exp(-_pick(reached, piece)) - self.survival(times, given)
        return _pick(at_edges, piece) + _pick(shares, piece) * drop[:, None].clamp(min=0)

    def cause_at(self, times: np.ndarray, draws: np.ndarray) -> Tensor:
        """The causes that uniform `draws` pick for events at `times` [n, m]; 0 at inf."""
        piece, _ = self._locate(times)
        bars = _pick(self._shares().cumsum(1)[:, :-1], piece[:, None])
        passed = (bars < self._tensor(draws)[:, None]).sum(1)
        return (1 + passed) * self._tensor(times < np.inf)

    def hazard(self, times: np.ndarray, cause: int | None = None) -> Tensor:
        """Per unit of the user's time, and 0 outside the grid."""
        inside = ~(self.grid.before(times) | self.grid.beyond(times))
        widths = self.grid.widths[self.grid.cell(self.grid.snap(times))]
        rates = self.rates if cause is None else self.by_cause[:, cause - 1]
        piece, _ = self._locate(times)
        return _pick(rates, piece) * self._tensor(inside / widths)

    def density(self, times: np.ndarray) -> Tensor:
        return self.hazard(times) * self.survival(times)

    def pmf(self) -> Tensor:
        """The mass of each cell, then of the open tail."""
        total = self.cumulative_hazard(self.grid.cuts)
        return torch.exp(-total) * F.pad(-torch.expm1(-total.diff()), (0, 1), value=1)

    def invert(self, levels: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        """The time by which the hazard adds up to `levels`, or inf if it never does."""
        start = np.zeros(1) if given is None else given
        goal = self._tensor(levels) + self.cumulative_hazard(start)
        piece = torch.searchsorted(self.at_edges, goal).clamp(1, self.rates.shape[1]) - 1
        rest = (goal - self.at_edges.gather(1, piece)) / self.rates.gather(1, piece)
        positions = self.edges[piece] + rest.nan_to_num(0.0)
        times = np.maximum(self.grid.time(positions.cpu().numpy()), start)
        return self._tensor(times).where(goal <= self.at_edges[:, -1:], torch.inf)

    def restricted_mean(self, horizon: float, given: np.ndarray | None = None) -> Tensor:
        """The exact area under `survival` from 0 to `horizon`."""
        # The hazard per unit of time changes at the edges of pieces and at cuts.
        knots = np.r_[0, self.grid.time(self.edges.cpu().numpy()), self.grid.cuts, horizon]
        knots = np.unique(knots.clip(0, horizon))
        total = self.cumulative_hazard(knots, given)
        times = self._tensor(knots)
        if given is not None:
            times = times.maximum(self._tensor(given).clamp(max=horizon))
        steps = total.diff().clamp(min=SMALLEST)
        areas = torch.exp(-total[:, :-1]) * (-torch.expm1(-steps) / steps) * times.diff()
        return times[..., 0] + areas.sum(1)

    def log_likelihood(self, target: Target) -> Tensor:
        """Each row's log-likelihood; an exact time counts by its density per unit of time."""
        target = target.to(self.rates.device)
        exact = (target.events > 0) & (target.lower == target.upper)
        cell = (target.upper.ceil().long() - 1).clamp(min=0)
        log_widths = self._tensor(self.grid.widths)[cell].log()
        return log_likelihood(self.logits.double(), target) - exact * log_widths

    def _shares(self) -> Tensor:
        return self.by_cause / self.rates[:, None].clamp(min=SMALLEST)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float64, device=self.rates.device)

    def _locate(self, times: np.ndarray) -> tuple[Tensor, Tensor]:
        positions = self._tensor(self.grid.position(times))
        piece = piece_of(positions, self.edges)
        return piece, (positions - self.edges[piece]) / self.edges.diff()[piece]


def _pick(values: Tensor, columns: Tensor) -> Tensor:
    return values.gather(-1, columns.expand(*values.shape[:-1], columns.shape[-1]))
