"""An ISF whose encoder is fixed, so that its log hazard is linear in its coefficients.

    log h(t | x) = marginal(t) + baseline(t) + main + products + joint + levels + drift(t)

Coefficients run: the baseline's, the steady terms', the drift's for each wave, then the levels'.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...model.blueprints import saved
from ..features import Features, normal_scores

FADING = 1.2  # The k-th cosine's amplitude is k to minus this power.
LEAST_SQUARE = 1e-12  # Of a distance, whose root has no slope at 0.


class Design(NamedTuple):
    """The terms of some rows. Its methods take coefficients [causes, terms]."""

    steady: Tensor  # [n, terms].
    drifting: Tensor  # [n, terms], each of which multiplies the waves 1 to `drifts`.
    levels: Tensor  # [n, columns].
    waves: Tensor  # [waves, nodes], of which the first is constant.
    drifts: int

    def take(self, rows: slice | np.ndarray | Tensor) -> Design:
        return Design(self.steady[rows], self.drifting[rows], self.levels[rows], *self[3:])

    @property
    def bounds(self) -> list[int]:
        """Where the coefficients of the steady terms, the drifts and the levels begin."""
        widths = len(self.waves), self.steady.shape[1], self.drifts * self.drifting.shape[1]
        return np.cumsum(widths).tolist()

    def log_ratios(self, coefficients: Tensor) -> Tensor:
        """The log of each hazard over the marginal one, [n, causes, nodes]."""
        baseline, _, drifts, _ = coefficients.tensor_split(self.bounds, 1)
        by_wave = drifts.reshape(len(drifts) * self.drifts, self.drifting.shape[1])
        drift = (self.drifting @ by_wave.T).unflatten(1, (-1, self.drifts))
        amplitudes = torch.cat([self.steady_part(coefficients)[..., None], drift], -1)
        return amplitudes @ self.waves[: 1 + self.drifts] + baseline @ self.waves

    def steady_part(self, coefficients: Tensor) -> Tensor:
        """The part of a row's own log ratio that time does not change, [n, causes]."""
        _, weights, _, table = coefficients.tensor_split(self.bounds, 1)
        return _summed(self.steady, weights, self.levels, table)


@saved
class Basis(nn.Module):
    """From features to the additive hazard's terms.

    Arguments:
        cosines: of each rank, for its smooth term.
        waves: the functions of time, [waves, nodes].
        drifts: how many of those, after the constant, multiply the values.
        stepped, knots: for each value of a number that has few, the place of that number; and
            [3, values], the ranks of the value before, of itself and of the next.
        pairs: [2, products], the places of the `factors` that are multiplied.
        stretch: of each value that may drift and interact, in the distance between subjects.
        centres, whitener: give Nystrom features of a Matern kernel on that distance.
        main_effects: [causes, main terms and levels]. Their sum may drift as a whole.
    """

    waves: Tensor
    stepped: Tensor
    knots: Tensor
    pairs: Tensor
    stretch: Tensor
    centres: Tensor
    whitener: Tensor
    main_effects: Tensor

    def __init__(
        self,
        cosines: int,
        waves: Tensor,
        drifts: int,
        stepped: Tensor,
        knots: Tensor,
        pairs: Tensor,
        stretch: Tensor,
        centres: Tensor,
        whitener: Tensor,
        main_effects: Tensor,
    ) -> None:
        super().__init__()
        self.cosines = cosines
        self.drifts = drifts
        self.register_buffer("waves", waves)
        self.register_buffer("stepped", stepped)
        self.register_buffer("knots", knots)
        self.register_buffer("pairs", pairs)
        self.register_buffer("stretch", stretch)
        self.register_buffer("centres", centres)
        self.register_buffer("whitener", whitener)
        self.register_buffer("main_effects", main_effects)

    def forward(self, features: Features) -> Design:
        main = self.main_terms(features)
        steady = [main]
        drifting = [main[:, : len(self.stretch)]]
        if self.pairs.numel():
            own = factors(features, len(self.stretch))
            steady.append(own[:, self.pairs[0]] * own[:, self.pairs[1]])
        if len(self.centres):
            steady.append(matern(self.points(features), self.centres) @ self.whitener)
            weights, table = self.main_effects.tensor_split([main.shape[1]], 1)
            drifting.append(_summed(main, weights, features.levels, table))
        parts = torch.cat(steady, 1), torch.cat(drifting, 1), features.levels
        return Design(*parts, self.waves, self.drifts)

    def main_terms(self, features: Features) -> Tensor:
        """Every value, every normal score, the smooth terms of each rank, then the steps."""
        smooth = fading_cosines(features.ranks, self.cosines)
        terms = [features.values, normal_scores(features.ranks), smooth.flatten(1)]
        if len(self.stepped):
            before, own, after = self.knots
            past = features.ranks[:, self.stepped] - own
            terms.append((1 - (past / (after - own)).maximum(past / (before - own))).clamp(min=0))
        return torch.cat(terms, 1)

    def mean_change(self, before: Features, after: Features) -> Tensor:
        """Of each product between two versions of some rows, for a unit change of the values."""
        old, new = (factors(features, len(self.stretch)) for features in (before, after))
        size = (new - old).mean(0).norm().clamp(min=LEAST_SQUARE)
        first, second = self.pairs
        return ((new - old).T @ new + old.T @ (new - old))[first, second] / len(old) / size

    def points(self, features: Features) -> Tensor:
        return places(features, len(self.stretch)) * self.stretch

    def missed(self, design: Design) -> Tensor:
        """The share of the kernel's variance at each row that the centres do not carry."""
        joint = design.steady[:, -self.whitener.shape[1] :]
        return (1 - joint.square().sum(1)).clamp(min=0)


@saved
class Details(nn.Module):
    """Draws of the interactions that lie between the centres, about which nothing was learned.

    Each is a wave of a short length, so subjects who are alike share it.

    Arguments:
        frequencies, phases: [draws, dimensions] and [draws, causes].
        variances: the kernel's, for each cause.
    """

    frequencies: Tensor
    phases: Tensor
    variances: Tensor

    def __init__(self, frequencies: Tensor, phases: Tensor, variances: Tensor) -> None:
        super().__init__()
        self.register_buffer("frequencies", frequencies.float())
        self.register_buffer("phases", phases.float())
        self.register_buffer("variances", variances.float())

    def forward(self, points: Tensor, missed: Tensor) -> Tensor:
        """Log ratios [draws, n, causes]."""
        angles = (self.frequencies @ points.T)[..., None] + self.phases[:, None]
        return angles.cos() * (2 * missed[:, None] * self.variances).sqrt()


def fading_cosines(shares: Tensor, count: int) -> Tensor:
    """A basis for smooth functions on [0, 1], along a new last axis."""
    order = torch.arange(1, count + 1, device=shares.device).to(shares)
    return (shares[..., None] * (math.pi * order)).cos() * (math.sqrt(2) / order**FADING)


def places(features: Features, detailed: int) -> Tensor:
    """The first values, with ranks in place of the numbers that have them."""
    ranks = features.standard_ranks
    return torch.cat([ranks, features.values[:, ranks.shape[1] : detailed]], 1)


def factors(features: Features, detailed: int) -> Tensor:
    """The `places`, then a parabola in each rank, by which the middle of a range may differ."""
    return torch.cat([places(features, detailed), features.standard_ranks.square() - 1], 1)


def matern(points: Tensor, centres: Tensor) -> Tensor:
    """The kernel of smoothness 3/2, [points, centres]."""
    squares = points.square().sum(1, keepdim=True) + centres.square().sum(1)
    distance = (3 * squares.addmm(points, centres.T, alpha=-2)).clamp(min=LEAST_SQUARE).sqrt()
    return (1 + distance) * torch.exp(-distance)


def _summed(terms: Tensor, weights: Tensor, levels: Tensor, table: Tensor) -> Tensor:
    total = terms @ weights.T
    return total + table.T[levels].sum(1) if levels.shape[1] else total
