"""Which columns the members model in detail, and how they see the rest of a wide table."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.columns import Columns
from ..hazard.target import Target
from .features import FeatureMap
from .sample import FOLDS

# A flag's two values, or two levels, are then as far apart as two deviations of a number.
FLAG_SCALE = 2.0
LEVEL_SCALE = math.sqrt(2)

FEW_FEATURES = 40  # All are modelled in detail, however few the events.
EVENTS_PER_FEATURE = 10
MAX_DETAILED = 64
MAX_KEPT = 400
COMPONENTS = 512
LEADING_COMPONENTS = 12
STANDING_OUT = 0.95  # Of the loudest noise among all tests.
POWER_STEPS = 2
SMALLEST = 1e-9


@dataclass(frozen=True)
class View:
    """A map to features, and what is known of those.

    Attributes:
        columns: how many of the user's columns are in use; they are numbered in that range.
        detailed: how many leading values may bend, drift and interact in the additive hazard.
        seen_by_nets: how many leading values the nets see.
        value_columns: the column of each value that stands for itself.
        is_flag: whether that value is an indicator.
        level_columns: the column of each place in the table of levels.
        unchosen: for each fold, the columns that are in use only thanks to its rows.
        knots: for each number with ranks, those of its distinct values or quantiles.
    """

    map: FeatureMap
    columns: int
    detailed: int
    seen_by_nets: int
    value_columns: np.ndarray
    is_flag: np.ndarray
    level_columns: np.ndarray
    unchosen: list[np.ndarray]
    knots: list[list[float]]

    @property
    def ranked(self) -> int:
        return len(self.map.ranked)

    @property
    def factor_columns(self) -> np.ndarray:
        """The column of each of a product's possible `factors`."""
        return np.r_[self.value_columns[: self.detailed], self.value_columns[: self.ranked]]

    @property
    def components(self) -> int:
        return self.map.components.shape[1]


def choose_view(
    x: Tensor,
    columns: Columns,
    target: Target,
    residuals: Tensor,
    fold: np.ndarray,
    generator: torch.Generator,
) -> View:
    """`x` is the matrix of the `columns`, and `residuals` [n, causes] are from no covariates."""
    layout = columns.layout
    numbering = layout.numbering
    owner = np.array([numbering[name] for name in layout.linear + layout.coded], int)
    linear = len(layout.linear)
    scaled = len(layout.scaled)
    weights = target.row_weights
    centre = weights @ x[:, :linear] / weights.sum()
    flags = [FLAG_SCALE if name in columns.numbers else LEVEL_SCALE for name in layout.flags]
    scale = x.new_tensor([1.0] * scaled + flags)

    supported = max(FEW_FEATURES, target.event_weight / EVENTS_PER_FEATURE)
    kept = np.arange(linear)
    detailed = linear
    components = x.new_zeros(linear, 0)
    chosen = np.ones((FOLDS, linear), bool)
    if linear > min(supported, MAX_DETAILED):
        values = (x[:, :linear] - centre) * scale
        if linear > MAX_KEPT:
            components = _components(values, generator)
            residuals = _unexplained(residuals, values @ components[:, :LEADING_COMPONENTS])
        evidence = _evidence(values, x[:, linear : linear + scaled], weights, residuals, fold)
        stands_out = evidence > STANDING_OUT * math.sqrt(2 * math.log(linear * residuals.shape[1]))
        kept, detailed = _strongest(evidence, stands_out)
        chosen = stands_out[:FOLDS] | (linear <= MAX_KEPT)

    ranked = kept[:detailed][kept[:detailed] < scaled]
    sizes = np.array([len(columns.levels[name].common) + 1 for name in layout.coded], int)
    feature_map = FeatureMap(
        centre,
        scale,
        kept=torch.from_numpy(kept),
        components=components,
        ranked=torch.from_numpy(linear + ranked),
        coded=linear + scaled + torch.arange(len(sizes)),
        sizes=torch.from_numpy(sizes),
    )
    return View(
        feature_map,
        columns=max(len(numbering), 1),
        detailed=detailed,
        seen_by_nets=len(kept) + components.shape[1] if linear <= supported else detailed,
        value_columns=owner[kept],
        is_flag=kept >= scaled,
        level_columns=owner[linear:].repeat(sizes),
        unchosen=[np.setdiff1d(owner[kept], owner[kept][own[kept]]) for own in chosen],
        knots=[columns.numbers[layout.scaled[place]].ranks for place in ranked],
    )


def _unexplained(residuals: Tensor, scores: Tensor) -> Tensor:
    """So that a column does not stand out for what it shares with many others."""
    axes = torch.linalg.qr(scores).Q
    return residuals - axes @ (axes.T @ residuals)


def _evidence(
    values: Tensor, ranks: Tensor, weights: Tensor, residuals: Tensor, fold: np.ndarray
) -> np.ndarray:
    """Each value's largest score test: of itself or, with ranks, of a trend or a bend in those.

    The result [folds + 1, values] leaves out each fold in turn, and then none.
    """
    training = weights * torch.from_numpy(fold != np.arange(FOLDS + 1)[:, None])
    scores = training[..., None] * residuals

    def largest_z(terms: Tensor) -> Tensor:
        terms = terms - weights @ terms / weights.sum()
        variances = (scores * residuals).mT @ terms.square()
        return ((scores.mT @ terms).abs() / (variances.sqrt() + SMALLEST)).amax(1)

    evidence = largest_z(values)
    numbers = evidence[:, : ranks.shape[1]]
    for shape in ranks, (ranks - 0.5).square():
        numbers.clamp_(min=largest_z(shape))
    return evidence.numpy()


def _strongest(evidence: np.ndarray, stands_out: np.ndarray) -> tuple[np.ndarray, int]:
    """The features that stand for themselves, and how many leading ones get detail.

    Those must stand out without any one fold, so that no held-out row was needed to choose them.
    """
    always = stands_out.all(0)
    order = np.lexsort([-evidence[-1], ~always])
    kept = len(order) if len(order) <= MAX_KEPT else min(stands_out[-1].sum(), MAX_KEPT)
    detailed = min(int(always.sum()), MAX_DETAILED)
    return np.r_[np.sort(order[:detailed]), np.sort(order[detailed:kept])], detailed


def _components(values: Tensor, generator: torch.Generator) -> Tensor:
    """Leading principal axes by subspace iteration, on a scale where all would have variance 1.

    With no more rows than `COMPONENTS`, a ridge on these is the dual form of one on the values.
    """
    shape = values.shape[1], min(COMPONENTS, *values.shape)
    axes = torch.randn(shape, dtype=values.dtype, generator=generator)
    for _ in range(POWER_STEPS):
        axes = torch.linalg.qr(values.T @ (values @ axes)).Q
    _, rotation = torch.linalg.eigh((values @ axes).T.cov(correction=0))
    return axes @ rotation.flip(1) / (values.square().mean(0).sum().sqrt() + SMALLEST)
