"""An ISF whose encoder is fixed, so that its log hazard is linear in its coefficients.

    log h(t | x) = marginal(t) + baseline(t) + linear + smooth + joint + levels + drift(t)

Coefficients run: the baseline's, the steady terms', the drift's for each wave, then the levels'.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .features import Features, normal_scores

TRENDS = 2
DRIFT_WAVES = TRENDS + 1  # The last is the first stage alone.
FADING = 1.2  # The k-th cosine's amplitude is k to minus this power.
LEAST_SQUARE = 1e-12  # Of a distance, whose root has no slope at 0.


class Design(NamedTuple):
    """The terms of some rows. Its methods take coefficients [causes, terms]."""

    steady: Tensor  # [n, terms].
    drifting: Tensor  # [n, terms], each of which multiplies the waves that follow the first.
    levels: Tensor  # [n, columns].
    waves: Tensor  # [waves, nodes], of which the first is constant.

    def take(self, rows: slice | np.ndarray | Tensor) -> Design:
        return Design(self.steady[rows], self.drifting[rows], self.levels[rows], self.waves)

    @property
    def blocks(self) -> list[Tensor]:
        """The terms that multiply each of the first waves."""
        return [self.steady, *[self.drifting] * DRIFT_WAVES]

    @property
    def bounds(self) -> list[int]:
        """Where the coefficients of each block begin, and then those of the levels."""
        widths = [len(self.waves), *(block.shape[1] for block in self.blocks)]
        return np.cumsum(widths).tolist()

    def log_ratios(self, coefficients: Tensor) -> Tensor:
        """The log of each hazard over the marginal one, [n, causes, nodes]."""
        baseline, _, *drifts, _ = coefficients.tensor_split(self.bounds, 1)
        by_wave = [self.steady_part(coefficients), *(self.drifting @ own.T for own in drifts)]
        return torch.stack(by_wave, -1) @ self.waves[: len(by_wave)] + baseline @ self.waves

    def steady_part(self, coefficients: Tensor) -> Tensor:
        """The part of a row's own log ratio that time does not change, [n, causes]."""
        _, weights, *_, table = coefficients.tensor_split(self.bounds, 1)
        return _summed(self.steady, weights, self.levels, table)


class Basis(nn.Module):
    """From features to the additive hazard's terms.

    Arguments:
        cosines: of each rank, for its smooth term.
        waves: the functions of time, [waves, nodes].
        stretch: of each value that may drift and interact, in the distance between subjects.
        centres, whitener: give Nystrom features of a Matern kernel on that distance.
        main_effects: [causes, main terms and levels]. Their sum may drift as a whole.
    """

    waves: Tensor
    stretch: Tensor
    centres: Tensor
    whitener: Tensor
    main_effects: Tensor

    def __init__(
        self,
        cosines: int,
        waves: Tensor,
        stretch: Tensor,
        centres: Tensor,
        whitener: Tensor,
        main_effects: Tensor,
    ) -> None:
        super().__init__()
        self.cosines = cosines
        self.register_buffer("waves", waves)
        self.register_buffer("stretch", stretch)
        self.register_buffer("centres", centres)
        self.register_buffer("whitener", whitener)
        self.register_buffer("main_effects", main_effects)

    def forward(self, features: Features) -> Design:
        detailed = len(self.stretch)
        main = main_terms(features, self.cosines)
        weights, table = self.main_effects.tensor_split([main.shape[1]], 1)
        scores = _summed(main, weights, features.levels, table)
        nearness = matern(self.points(features), self.centres)
        steady = torch.cat([main, nearness @ self.whitener], 1)
        drifting = torch.cat([main[:, :detailed], scores], 1)
        return Design(steady, drifting, features.levels, self.waves)

    def points(self, features: Features) -> Tensor:
        return places(features, len(self.stretch)) * self.stretch

    def missed(self, design: Design) -> Tensor:
        """The share of the kernel's variance at each row that the centres do not carry."""
        joint = design.steady[:, -self.whitener.shape[1] :]
        return (1 - joint.square().sum(1)).clamp(min=0)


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


def main_terms(features: Features, cosines: int) -> Tensor:
    """Every value, every normal score, then the smooth terms of each rank."""
    smooth = fading_cosines(features.ranks, cosines)
    return torch.cat([features.values, normal_scores(features.ranks), smooth.flatten(1)], 1)


def fading_cosines(shares: Tensor, count: int) -> Tensor:
    """A basis for smooth functions on [0, 1], along a new last axis."""
    order = torch.arange(1, count + 1, device=shares.device).to(shares)
    return (shares[..., None] * (math.pi * order)).cos() * (math.sqrt(2) / order**FADING)


def places(features: Features, detailed: int) -> Tensor:
    """The first values, with ranks in place of the numbers that have them."""
    ranks = features.standard_ranks
    return torch.cat([ranks, features.values[:, ranks.shape[1] : detailed]], 1)


def matern(points: Tensor, centres: Tensor) -> Tensor:
    """The kernel of smoothness 3/2, [points, centres]."""
    squares = points.square().sum(1, keepdim=True) + centres.square().sum(1)
    distance = (3 * squares.addmm(points, centres.T, alpha=-2)).clamp(min=LEAST_SQUARE).sqrt()
    return (1 + distance) * torch.exp(-distance)


def _summed(terms: Tensor, weights: Tensor, levels: Tensor, table: Tensor) -> Tensor:
    total = terms @ weights.T
    return total + table.T[levels].sum(1) if levels.shape[1] else total
