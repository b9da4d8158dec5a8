"""Products of pairs of values, and a kernel that is stretched along the columns that matter."""

import math

import numpy as np
import torch
from torch import Tensor

from ..likelihood import Rows
from ..views import View
from .basis import Basis, Design, matern, places
from .curvature import Point
from .terms import Terms

MAX_PRODUCTS = 500  # Those of 26 to 32 values.
SOME_PRODUCTS = 105  # Where there are more.
CENTRES = 30, 160
EVENTS_PER_CENTRE = 4
REACH = 0.8  # The subjects' typical distance from their mean, in the kernel's length scales.
LEAST_RELEVANCE = 0.1  # Of the mean: a column with no effect of its own may still interact.
ROWS_INSPECTED = 10_000
LEAST_EIGENVALUE = 1e-4  # Of the greatest.
PAIRED = 2.0  # A product needs the kernel more than a main effect of its size does.
SMALLEST = 1e-9


def with_interactions(
    basis: Basis,
    design: Design,
    terms: Terms,
    point: Point,
    rows: Rows,
    view: View,
    generator: torch.Generator,
) -> Basis:
    """The complete basis, from the best `point` of one that has the main effects alone."""
    some = torch.randperm(len(rows), generator=generator)[:ROWS_INSPECTED]
    first, stop, *_ = design.bounds
    _, weights, _, table = point.coefficients.float().tensor_split(design.bounds, 1)
    # Many levels or columns fit a row's own outcome, which their sum would then give away.
    weights[:, view.detailed : rows.features.values.shape[1]] = 0
    main_effects = torch.cat([weights, torch.zeros_like(table)], 1)
    owner = torch.from_numpy(terms.group[first:stop])
    effects = _effect_variances(design.steady[some], weights, owner, view.columns)
    points = places(rows.features.take(some), view.detailed)
    residuals = point.residuals[some]
    paired = _pair_variances(points, residuals, rows.target.row_weights[some])
    effects = effects[owner[: view.detailed]] + paired
    relevance = (effects + LEAST_RELEVANCE * effects.mean() + SMALLEST).sqrt()
    stretch = REACH * (relevance / (relevance @ _variance(points) + SMALLEST)).sqrt()

    count = int(np.clip(rows.target.event_weight // EVENTS_PER_CENTRE, *CENTRES))
    centres = _look_alikes(points * stretch, count, generator)
    values, axes = torch.linalg.eigh(matern(centres.double(), centres.double()))
    kept = values > LEAST_EIGENVALUE * values.max()
    whitener = (axes[:, kept] / values[kept].sqrt()).float()
    pairs = all_pairs(view)
    if pairs.shape[1] > MAX_PRODUCTS:
        pairs = pairs[:, pairs[1] < view.detailed]
        strongest = relevance[pairs].prod(0).argsort(descending=True, stable=True)
        pairs = pairs[:, strongest[:SOME_PRODUCTS]]
    main = basis.cosines, basis.waves, basis.drifts, basis.stepped, basis.knots
    return Basis(*main, pairs, stretch, centres, whitener, main_effects)


def all_pairs(view: View) -> Tensor:
    """[2, pairs] of `factors` of different columns. Only flags are paired with the parabolas."""
    columns = view.factor_columns
    is_value = np.arange(len(columns)) < view.detailed
    is_flag = np.r_[view.is_flag[: view.detailed], np.zeros(view.ranked, bool)]
    of_values = is_value[:, None] & is_value & (columns[:, None] < columns)
    of_parabolas = is_flag[:, None] & ~is_value & (columns[:, None] != columns)
    return torch.from_numpy(np.array(np.nonzero(of_values | of_parabolas)))


def _effect_variances(main: Tensor, weights: Tensor, owner: Tensor, columns: int) -> Tensor:
    """How much each column's terms move the log hazards, summed over the causes."""
    empty = main.new_zeros(len(main), columns)
    by_cause = [_variance(empty.index_add(1, owner, main * own)) for own in weights]
    return torch.stack(by_cause).sum(0)


def _pair_variances(points: Tensor, residuals: Tensor, weights: Tensor) -> Tensor:
    """The same for each value's products with others, where a score test sees more than noise.

    `residuals` [n, causes] have the `weights` in them.
    """
    squares = points.square()
    noise = 4 * math.log(max(points.shape[1], 2))
    found = points.new_zeros(points.shape[1])
    for own in residuals.T:
        information = own.square() / weights
        scores = points.T @ (own[:, None] * points)
        tests = scores.square() / (squares.T @ (information[:, None] * squares) + SMALLEST)
        found += (tests.fill_diagonal_(0) - noise).clamp(min=0).sum(1) / (information.sum() + 1)
    return PAIRED * found


def _variance(rows: Tensor) -> Tensor:
    return (rows - rows.mean(0)).square().mean(0)


def _look_alikes(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Gaussian draws with the points' mean and covariance: a saved model must hold no real row."""
    mean = points.mean(0)
    mixture = torch.randn(count, len(points), dtype=points.dtype, generator=generator)
    return mean + mixture @ (points - mean) / len(points) ** 0.5
