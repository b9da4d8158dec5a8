"""The likelihood's gradient and curvature in the additive hazard's coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...hazard.likelihood import scaled
from ...hazard.nodes import piece_edges, piece_of
from ..likelihood import Observed
from .basis import Design

AS_IF_KNOWN = 0.5  # The share of the curvature lost to intervals that is put back.
PANEL = 144  # Columns of one matrix product.
SMALLEST = 1e-30


@dataclass(frozen=True)
class Information:
    """One cause's negative Hessian, in blocks for the dense terms and for the many levels."""

    dense: Tensor
    across: Tensor  # [levels, dense].
    levels: sparse.csr_array

    def __add__(self, other: Information) -> Information:
        return Information(
            self.dense + other.dense, self.across + other.across, self.levels + other.levels
        )

    def __sub__(self, other: Information) -> Information:
        return Information(
            self.dense - other.dense, self.across - other.across, self.levels - other.levels
        )


class Point(NamedTuple):
    """The likelihood at some coefficients."""

    coefficients: Tensor  # [causes, coefficients].
    value: float
    gradient: Tensor
    residuals: Tensor  # Each row's weighted martingale residuals, [n, causes].


class Likelihood:
    """The one likelihood, as a function of the coefficients."""

    def __init__(self, design: Design, observed: Observed) -> None:
        self.design = design
        self.observed = observed
        self.chunks = [(design.take(rows), observed[rows]) for rows in observed.chunks()]

    def __getitem__(self, rows: np.ndarray) -> Likelihood:
        return Likelihood(self.design.take(rows), self.observed[rows])

    def thinned(self, stride: int) -> Likelihood:
        """Every so many rows, weighted up."""
        rows = np.arange(0, len(self.observed), stride)
        return Likelihood(self.design.take(rows), self.observed[rows].weighted(stride))

    def at(self, coefficients: Tensor) -> Point:
        value = 0.0
        gradient = torch.zeros_like(coefficients)
        residuals = []
        leaf = coefficients.float().requires_grad_()
        for design, observed in self.chunks:
            log_ratios = design.log_ratios(leaf)
            found = observed.evaluate(log_ratios)
            value += float(found.gains.double() @ observed.target.row_weights.double())
            gradient += torch.autograd.grad(log_ratios, leaf, found.gradient)[0]
            residuals.append(found.gradient.sum(-1))
        return Point(coefficients, value, gradient, torch.cat(residuals))

    def information(self, coefficients: Tensor) -> list[Information]:
        """Each cause's. Causes are independent, but for a small term where times are coarse."""
        totals: list[Information] = []
        levels = coefficients.shape[1] - self.design.bounds[-1]
        for design, observed in self.chunks:
            log_ratios = design.log_ratios(coefficients.float())
            events, diagonal = _by_node(log_ratios, observed)
            events = events @ design.waves.T
            parts = [
                _information(design, diagonal[:, cause], events[:, cause], levels)
                for cause in range(len(coefficients))
            ]
            totals = list(map(add, totals, parts, strict=False)) if totals else parts
        return totals


def _by_node(log_ratios: Tensor, observed: Observed) -> tuple[Tensor, Tensor]:
    """`s` and `d`, each [n, causes, nodes], where a row's curvature is `ss' - diag(d)`.

    `s` spreads the row's event over the pieces of its interval, and `d` is the gradient. Not
    knowing where the event lies takes curvature away, and may leave none or less. So some is put
    back, as EM would put back all.
    """
    _, weights, gradient = observed.evaluate(log_ratios)
    target = observed.target
    _, causes, nodes = log_ratios.shape
    edges = piece_edges(nodes, log_ratios)
    first, last = piece_of(target.bounds[:, 1:], edges).unbind(1)
    # Runs of pieces, all of one length, that cover each row's interval.
    length = int((last - first).numpy().max(initial=0)) + 1
    run = first.clamp(max=nodes - length)[:, None, None] + torch.arange(length + 1)
    pieces = run[..., :-1].expand(-1, causes, -1)
    marginal = observed.marginal.expand_as(log_ratios).gather(2, pieces)
    rates = scaled(marginal, log_ratios.gather(2, pieces))
    entry, lower, upper = target.bounds.T[..., None, None]
    survived = rates * edges[run].clamp(entry, lower).diff()
    within = (rates * edges[run].clamp(lower, upper).diff()).sum(-1, keepdim=True)

    own = (target.events[:, None] == torch.arange(1, causes + 1))[..., None]
    weights = own * weights[:, None, None]
    pulls = own * (gradient.gather(2, pieces) + weights * survived).clamp(min=0)
    pull = pulls.sum(-1, keepdim=True)
    size = weights * _interval_curvature(within) + (1 - AS_IF_KNOWN) * pull
    spread = pulls / pull.clamp(min=SMALLEST) * size.sqrt()
    events = torch.zeros_like(log_ratios).scatter_(2, pieces, spread)
    return events, gradient.scatter_add_(2, pieces, -AS_IF_KNOWN * pulls)


def _interval_curvature(within: Tensor) -> Tensor:
    """Of `-ln[H_k / H * (1 - exp(-H))]` in `ln H_k`, from the interval's `H_k` [n, causes, 1]."""
    total = within.sum(1, keepdim=True).clamp(min=SMALLEST)
    part = within / total
    first = 1 - total / total.expm1()
    second = 1 - (total / 2 / torch.sinh(total / 2)).square()
    return (part * first - part**2 * second).clamp(min=0)


def _information(design: Design, diagonal: Tensor, events: Tensor, levels: int) -> Information:
    """From each row's curvature at the nodes to the sum over rows, in the coefficients."""
    waves = design.waves
    baseline, _, size = design.bounds
    dense = events.new_zeros(size, size)
    dense[:baseline, :baseline] = events.T @ events - (waves * diagonal.sum(0)) @ waves.T
    across = events.new_zeros(levels, size)
    among = sparse.csr_array((levels, levels))
    start = baseline
    for wave, block in enumerate([design.steady, *[design.drifting] * design.drifts]):
        # Each row's curvature between this wave and every other.
        weights = events[:, wave, None] * events - diagonal @ (waves * waves[wave]).T
        later = weights[:, wave + 1 : design.drifts + 1, None] * design.drifting[:, None]
        stop = start + block.shape[1]
        has_levels = wave == 0 and levels > 0
        for columns, weighted in _panels(block, weights, wave, later.flatten(1), start):
            # Of the block with itself, the lower triangle is enough.
            skipped = columns.start - start if start <= columns.start < stop else 0
            dense[start + skipped : stop, columns] = block[:, skipped:].T @ weighted
            for column in design.levels.T if has_levels else ():
                across[:, columns].index_add_(0, column, weighted)
        if has_levels:
            among = _among_levels(design.levels.numpy(), weights[:, 0].double().numpy(), levels)
        dense[stop:, start:stop] = dense[start:stop, stop:].T
        start = stop
    return Information((dense.tril() + dense.tril(-1).T).double(), across.double(), among)


def _panels(
    block: Tensor, weights: Tensor, wave: int, later: Tensor, start: int
) -> Iterator[tuple[slice, Tensor]]:
    """The terms times their curvature with a block's wave, in runs that stay in the cache."""
    yield slice(0, weights.shape[1]), weights
    for panel in block.split(PANEL, 1):
        yield slice(start, start + panel.shape[1]), weights[:, wave, None] * panel
        start += panel.shape[1]
    yield slice(start, start + later.shape[1]), later


def _among_levels(places: np.ndarray, weights: np.ndarray, levels: int) -> sparse.csr_array:
    columns = places.shape[1]
    pairs = places.repeat(columns, 1).ravel(), np.tile(places, columns).ravel()
    return sparse.csr_array((weights.clip(0).repeat(columns**2), pairs), (levels, levels))
