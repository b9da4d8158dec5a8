"""Every answer about a batch of subjects, from their cumulative hazard."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._utils.devices import in_float64
from .._utils.types import Values, Vector
from .._utils.validation import numbers, warn
from .grid import Grid
from .likelihood import TINY, at_least_float32, log_likelihood_of_rates, piece_incidence
from .nodes import edge_positions, piece_edges
from .target import Target

SMALLEST = 1e-300  # Stands in for a divisor of 0.


class Curves:
    """The piecewise linear cumulative hazard that `logits` [n, causes, nodes] define on `grid`.

    Each node has a piece, and one more piece runs on from the last cut for ever: the tail, where
    each cause keeps its mean hazard over the grid's last stretch.

    If the logits end before the grid does, only times within them may be asked for. `sub` says how
    many of the grid's cells make one of the net's. Times are vectors, shared by all subjects, or
    columns [n, 1]. `given` is a time survived so far. Results are float64, with a row per subject.
    """

    def __init__(self, logits: Tensor, grid: Grid, sub: int = 1) -> None:
        self.grid = grid
        rates = F.softplus(at_least_float32(logits))
        if sub > 1:
            rates = rates / sub
        self.nodes = int(logits.shape[-1])  # A tracer gives a tensor.
        weights = grid.tail_weights[-self.nodes :]
        tail = (rates[..., -len(weights) :] * rates.new_tensor(weights)).sum(-1, keepdim=True)
        self.by_cause = in_float64(torch.cat([rates, tail.clamp(min=TINY)], -1))
        self.starts = piece_edges(self.nodes, self.by_cause)
        self.rates = self.by_cause[:, 0] if logits.shape[1] == 1 else self.by_cause.sum(1)
        self.at_starts = F.pad(self.rates[:, :-1] * self.starts.diff(), (1, 0)).cumsum_(1)

    def __len__(self) -> int:
        return len(self.rates)

    def cumulative_hazard(self, times: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        piece, into = self._locate(times)
        total = torch.addcmul(_pick(self.at_starts, piece), _pick(self.rates, piece), into)
        return total if given is None else (total - self.cumulative_hazard(given)).clamp(min=0)

    def survival(self, times: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        return torch.exp(-self.cumulative_hazard(times, given))

    def incidence(self, times: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        """The probability [n, causes, times] of each cause by each time."""
        reached = self.at_starts
        if given is not None:
            reached = (reached - self.cumulative_hazard(given)).clamp(min=0)
        steps = reached.diff()[:, None]
        shares = self._shares()
        at_starts = F.pad(piece_incidence(shares[..., :-1] * steps).cumsum(-1), (1, 0))
        piece, _ = self._locate(times)
        drop = torch.exp(-_pick(reached, piece)) - self.survival(times, given)
        return _pick(at_starts, piece) + _pick(shares, piece) * drop[:, None].clamp(min=0)

    def cause_at(self, times: np.ndarray, draws: np.ndarray) -> Tensor:
        """The causes that uniform `draws` pick for events at `times` [n, m]."""
        piece, _ = self._locate(times)
        bars = _pick(self._shares().cumsum(1)[:, :-1], piece)
        return 1 + (bars < self._tensor(draws)[:, None]).sum(1)

    def hazard(self, times: np.ndarray, cause: int | None = None) -> Tensor:
        """Per unit of the user's time, and 0 before the grid."""
        per_time = ~self.grid.before(times) / self.grid.pace(self.grid.position(times))
        rates = self.rates if cause is None else self.by_cause[:, cause - 1]
        piece, _ = self._locate(times)
        return _pick(rates, piece) * self._tensor(per_time)

    def density(self, times: np.ndarray) -> Tensor:
        return self.hazard(times) * self.survival(times)

    def pmf(self) -> Tensor:
        """The mass of each cell, then of the open tail."""
        total = self.cumulative_hazard(self.grid.cuts)
        return torch.exp(-total) * F.pad(-torch.expm1(-total.diff()), (0, 1), value=1)

    def invert(self, levels: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        """The time by which the hazard adds up to `levels`."""
        start = np.zeros(1) if given is None else given
        goal = self._tensor(levels) + self.cumulative_hazard(start)
        piece = (torch.searchsorted(self.at_starts, goal) - 1).clamp(min=0)
        rest = (goal - self.at_starts.gather(1, piece)) / self.rates.gather(1, piece)
        positions = self.starts[piece] + rest.nan_to_num(0.0)
        fixed = positions.detach().cpu().numpy()
        times = self._tensor(self.grid.time(fixed))
        if positions.requires_grad:
            times = times + (positions - positions.detach()) * self._tensor(self.grid.pace(fixed))
        return times.maximum(self._tensor(start))

    def restricted_mean(self, horizon: np.ndarray, given: np.ndarray | None = None) -> Tensor:
        """The exact area under `survival` from 0 to `horizon`."""
        last = horizon.max()
        knots = np.unique(np.r_[0, self.grid.knot_times, last].clip(0, last))
        total = self.cumulative_hazard(knots, given).minimum(self.cumulative_hazard(horizon, given))
        times = self._tensor(np.minimum(knots if given is None else knots.clip(given), horizon))
        steps = total.diff().clamp(min=SMALLEST)
        areas = torch.exp(-total[:, :-1]) * (-torch.expm1(-steps) / steps) * times.diff()
        return times[..., 0] + areas.sum(1)

    def log_likelihood(self, target: Target) -> Tensor:
        """Each row's log-likelihood; an exact time counts by its density per unit of time."""
        log_paces = self._tensor(np.log(self.grid.pace(target.upper.numpy())))
        target = target.to(self.rates.device)
        exact = (target.events > 0) & (target.lower == target.upper)
        edges = F.pad(self.starts, (0, 1), value=torch.inf)
        return log_likelihood_of_rates(self.by_cause, edges, target) - exact * log_paces

    def _shares(self) -> Tensor:
        return self.by_cause / self.rates[:, None].clamp(min=TINY)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float64, device=self.rates.device)

    def _locate(self, times: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each time's piece, and how many positions into it the time lies."""
        positions = self.grid.position(times)
        starts = edge_positions(self.nodes)
        piece = np.searchsorted(starts[1:], positions)
        return torch.tensor(piece, device=self.rates.device), self._tensor(
            positions - starts[piece]
        )


def levels_of(q: Vector) -> np.ndarray:
    """The cumulative hazards at which the event has these probabilities."""
    chances = numbers(q, "q")
    if not ((chances >= 0) & (chances < 1)).all():
        raise ValueError(f"`q` must be at least 0 and below 1, not {q}.")
    return -np.log1p(-chances)


def warn_if_far(grid: Grid, times: Values, what: str, allowed_share: float = 0.0) -> None:
    far = int(grid.far_beyond(times).sum())
    if far > allowed_share * math.prod(times.shape):
        warn(
            f"{far} {what} lie well beyond follow-up, which ended at {grid.end:g}. They assume "
            "that each subject's hazard stays at its last level."
        )


def _pick(values: Tensor, columns: Tensor) -> Tensor:
    if columns.ndim == 2 and values.ndim == 3:  # Each subject's own, for all causes.
        columns = columns[:, None]
    return values.gather(-1, columns.expand(*values.shape[:-1], columns.shape[-1]))
