"""Fit the additive hazard: main effects first, which tell where interactions may lie."""

import math
from dataclasses import dataclass
from operator import sub

import numpy as np
import torch
from torch import Tensor

from ..likelihood import Rows
from ..progress import Progress
from ..time_axis import TimeAxis
from ..views import View
from .basis import Basis, Design, Details
from .curvature import Likelihood
from .interactions import all_pairs, with_interactions
from .main_effects import main_effects
from .newton import Goal, Solution, line_search, solve, widened
from .posterior import Posterior
from .priors import Prior
from .terms import Family, Terms

DETAIL_FREQUENCY = 5.0  # Radians in one of the kernel's length scales.
MAX_DETAIL_VARIANCE = 4.0
ROUGHLY = Goal(learning=1, nats=2.0)
CLOSELY = Goal(learning=2, nats=0.05)
EXCLUDING = 1e6  # A prior precision that holds a coefficient at 0.
PRODUCT_DETAIL = 2.0  # Where there are products, rougher interactions are likely too.
SAMPLED_ROWS = 25_000  # Of a large table: enough for the main effects, and for a rough curvature.
SAMPLED_EVENTS = 2000
SAMPLED_PER_LEVEL = 100
SAFE_STEP = 3.0  # In a log hazard.
FIRST_WORK = 0.25  # Of the progress bar.


@dataclass(frozen=True)
class AdditiveFit:
    basis: Basis
    likelihood: Likelihood
    terms: Terms
    priors: list[Prior]
    solution: Solution
    for_draws: Solution
    of_categories: Tensor  # Which coefficients are the steady effects of flags, levels and steps.
    rows: Rows
    view: View

    @property
    def design(self) -> Design:
        return self.likelihood.design

    def without(self, fold: int) -> Tensor:
        """The mode had `fold` been left out, by one Newton step from that of all rows."""
        solution = self.solution
        own = self.likelihood[np.flatnonzero(self.rows.fold == fold)]
        point = own.at(solution.mode)
        precision = self._precision_without(fold)
        rest = map(sub, solution.information, own.information(solution.mode), strict=True)
        posteriors = map(Posterior, rest, precision, strict=True)
        gradient = (solution.precision - precision) * solution.mode - point.gradient
        step = torch.stack(list(map(Posterior.solve, posteriors, gradient, strict=True)))
        if not (own.design.log_ratios(step.float()).abs() > SAFE_STEP).any():
            return (solution.mode + step).float()
        # With intervals the likelihood is not concave, and a long step may lead anywhere.
        others = self.likelihood[np.flatnonzero(self.rows.fold != fold)]
        found = line_search(others, others.at(solution.mode), step, precision)
        return found.coefficients.float()

    def _precision_without(self, fold: int) -> Tensor:
        """Among many columns, their own scales and the choice of them would give the fold away."""
        family, group = self.terms
        linear = family == Family.LINEAR
        plain = linear & (linear.cumsum() > self.view.detailed)
        precision = self.solution.precision.clone()
        for own, prior in zip(precision, self.priors, strict=True):
            own[plain] = 1 / prior.variances[Family.LINEAR]
        precision[:, linear & np.isin(group, self.view.unchosen[fold])] = EXCLUDING
        return precision

    @property
    def has_all_products(self) -> bool:
        view = self.view
        return (
            view.detailed == len(view.map.centre)
            and self.basis.pairs.shape == all_pairs(view).shape
        )

    def deviations(self, count: int, generator: torch.Generator) -> Tensor:
        """Draws from the posterior less its mode, [count, causes, coefficients]."""
        return torch.stack(
            [own.deviations(count, generator) for own in self.for_draws.posteriors], 1
        )

    def details(self, count: int, generator: torch.Generator) -> Details:
        variances = 1 / self.for_draws.precision[:, np.argmax(self.terms.family == Family.JOINT)]
        products = self.solution.mode[:, self.terms.family == Family.PRODUCTS]
        variances = variances + PRODUCT_DETAIL * products.square().sum(1)
        frequencies = torch.randn(
            count, len(self.basis.stretch), dtype=torch.float32, generator=generator
        )
        phases = (
            2
            * math.pi
            * torch.rand(count, len(variances), dtype=torch.float32, generator=generator)
        )
        return Details(
            DETAIL_FREQUENCY * frequencies, phases, variances.clamp(max=MAX_DETAIL_VARIANCE)
        )


def fit_additive(
    rows: Rows, view: View, time: TimeAxis, generator: torch.Generator, progress: Progress
) -> AdditiveFit:
    causes = len(time.marginal)
    priors = [Prior(view.columns) for _ in range(causes)]
    first_progress, last_progress = progress.split(FIRST_WORK)

    stride = _stride(rows, view)
    sample = rows[::stride]
    basis = main_effects(view, time)
    likelihood = Likelihood(_design(basis, sample), sample.observed)
    terms = Terms.of(basis, view)
    start = torch.zeros(causes, len(terms.family), dtype=torch.float64)
    rough = solve(likelihood, start, terms, priors, ROUGHLY, first_progress).point

    basis = with_interactions(basis, likelihood.design, terms, rough, sample, view, generator)
    del likelihood  # Large tables need the room.
    likelihood = Likelihood(_design(basis, rows), rows.observed)
    terms = Terms.of(basis, view)
    start = start.new_zeros(causes, len(terms.family))
    added = torch.from_numpy(np.isin(terms.family, [Family.PRODUCTS, Family.JOINT, Family.FADE]))
    start[:, ~added] = rough.coefficients
    solution = solve(likelihood, start, terms, priors, CLOSELY, last_progress, stride)

    of_categories = np.isin(terms.family, [Family.LEVELS, Family.STEPS])
    of_categories[terms.family == Family.LINEAR] = view.is_flag
    for_draws = widened(solution, terms, priors)
    return AdditiveFit(
        basis,
        likelihood,
        terms,
        priors,
        solution,
        for_draws,
        torch.from_numpy(of_categories),
        rows,
        view,
    )


def _stride(rows: Rows, view: View) -> int:
    enough = max(SAMPLED_ROWS, SAMPLED_PER_LEVEL * len(view.level_columns))
    events = int(rows.target.events.count_nonzero())
    return max(min(len(rows) // enough, events // SAMPLED_EVENTS), 1)


def _design(basis: Basis, rows: Rows) -> Design:
    """Built in chunks, whose intermediate results stay in the cache."""
    first = basis(rows.features.take(slice(0)))
    steady, drifting = (part.new_empty(len(rows), part.shape[1]) for part in first[:2])
    for chunk in rows.observed.chunks():
        steady[chunk], drifting[chunk], *_ = basis(rows.features.take(chunk))
    return first._replace(steady=steady, drifting=drifting, levels=rows.features.levels)
