"""The likelihood's slope and curvature in the additive hazard's coefficients."""

from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...hazard.likelihood import scaled
from ...hazard.nodes import piece_edges, piece_of
from ...hazard.target import Target
from ...net.additive import Design
from ..rows import log_likelihood

CHUNK_VALUES = 2**18  # Of the log ratios, so that a chunk's work stays in the cache.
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
    slope: Tensor  # In the coefficients.
    residuals: list[Tensor]  # Each chunk's slope in its log ratios.


class Likelihood:
    """The one likelihood, as a function of the coefficients."""

    def __init__(self, design: Design, target: Target, marginal: Tensor) -> None:
        self.marginal = marginal
        size = max(1, CHUNK_VALUES // marginal.shape[1])
        rows = [slice(start, start + size) for start in range(0, max(len(target), 1), size)]
        self.chunks = [(design.take(part), target[part]) for part in rows]

    def at(self, coefficients: Tensor) -> Point:
        value = 0.0
        slope = torch.zeros_like(coefficients)
        residuals = []
        for design, target in self.chunks:
            leaf = coefficients.float().requires_grad_()
            log_ratios = design.log_ratios(leaf)
            terms = log_likelihood(log_ratios, self.marginal, target)
            own, by_node = torch.autograd.grad(terms, [leaf, log_ratios], target.row_weights)
            value += float(terms.detach().double() @ target.row_weights.double())
            slope += own
            residuals.append(by_node)
        return Point(coefficients, value, slope, residuals)

    def information(self, point: Point) -> list[Information]:
        """Each cause's. Causes are independent, but for a small term where times are coarse."""
        totals: list[Information] = []
        for (design, target), residuals in zip(self.chunks, point.residuals, strict=True):
            rates = scaled(self.marginal, design.log_ratios(point.coefficients.float()))
            shares = _event_shares(rates, target)
            levels = point.coefficients.shape[1] - design.bounds[-1]
            parts = [
                _information(design, residuals[:, cause], shares[:, cause], levels)
                for cause in range(len(self.marginal))
            ]
            totals = list(map(add, totals, parts, strict=False)) if totals else parts
        return totals


def _event_shares(rates: Tensor, target: Target) -> Tensor:
    """`s` [n, causes, nodes] such that a row's curvature in its log rates is `ss' - diag(slope)`.

    It spreads the row's event over the pieces of its interval, and fades as that interval's
    cumulative hazard grows, since the event is then no news.
    """
    edges = piece_edges(rates.shape[-1], rates)
    lengths = edges.clamp(target.lower[:, None], target.upper[:, None]).diff()
    steps = rates * lengths[:, None]
    within = steps.sum(-1, keepdim=True)
    total = within.sum(1, keepdim=True).clamp(min=SMALLEST)
    exact = piece_of(target.upper[:, None], edges) == torch.arange(rates.shape[-1])
    shares = torch.where(within > 0, steps / within, exact[:, None])
    news = (total / 2 / torch.sinh(total / 2)).square()
    own = target.events[:, None] == torch.arange(1, rates.shape[1] + 1)
    size = (own * target.row_weights[:, None])[..., None] * (1 - (within / total) ** 2 * (1 - news))
    return shares * size.sqrt()


def _information(design: Design, slope: Tensor, shares: Tensor, levels: int) -> Information:
    """From each row's curvature at the nodes to the sum over rows, in the coefficients."""
    waves = design.waves
    blocks = design.blocks
    events = shares @ waves.T
    baseline = events.T @ events - (waves * slope.sum(0)) @ waves.T

    bounds = design.bounds
    dense = torch.zeros(bounds[-1], bounds[-1], dtype=torch.float64)
    dense[: len(waves), : len(waves)] = baseline
    across = slope.new_zeros(levels, bounds[-1])
    among = sparse.csr_array((levels, levels))
    for wave, block in enumerate(blocks):
        # Each row's curvature between this wave and every other.
        weights = events[:, wave, None] * events - slope @ (waves * waves[wave]).T
        others = (weights[:, other, None] * blocks[other] for other in range(wave, len(blocks)))
        weighted = torch.cat([weights, *others], 1)
        products = block.T @ weighted
        own = slice(bounds[wave], bounds[wave + 1])
        dense[own, : len(waves)] = products[:, : len(waves)]
        dense[own.start :, own] = products[:, len(waves) :].T
        if wave == 0 and levels:
            for column in design.levels.T:
                across.index_add_(0, column, weighted)
            among = _among_levels(design.levels.numpy(), weights[:, 0].double().numpy(), levels)
    return Information(dense.tril() + dense.tril(-1).T, across.double(), among)


def _among_levels(places: np.ndarray, weights: np.ndarray, levels: int) -> sparse.csr_array:
    columns = places.shape[1]
    pairs = places.repeat(columns, 1).ravel(), np.tile(places, columns).ravel()
    return sparse.csr_array((weights.clip(0).repeat(columns**2), pairs), (levels, levels))
