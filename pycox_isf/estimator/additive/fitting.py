"""Fit the additive hazard: main effects first, which tell where interactions may lie."""

import math
from dataclasses import dataclass
from operator import sub

import numpy as np
import torch
from torch import Tensor

from ...net.additive import TRENDS, Basis, Design, Details, fading_cosines, main_terms
from ...net.features import normal_scores
from ..progress import Progress
from ..rows import Rows
from ..views import View
from .curvature import Likelihood
from .interactions import with_interactions
from .newton import Goal, Solution, doubting, line_search, solve
from .posterior import Posterior
from .priors import Prior
from .terms import Family, Terms

COSINES = 3, 8  # For one rank; fewer where they would be over `SMOOTH_TERMS` in all.
SMOOTH_TERMS = 192
WAVES = 8
BEND = 0.3  # The weight of the drift's quadratic term.
DETAIL_FREQUENCY = 5.0  # Radians in one of the kernel's length scales.
MAX_DETAIL_VARIANCE = 4.0
ROUGHLY = Goal(learning=1, nats=2.0)
CLOSELY = Goal(learning=2, nats=0.05)
SAFE_STEP = 3.0  # In a log hazard.
FIRST_WORK = 0.25  # Of the progress bar.


@dataclass(frozen=True)
class AdditiveFit:
    basis: Basis
    design: Design
    terms: Terms
    solution: Solution
    doubted: Solution  # For draws.
    of_categories: Tensor  # Which coefficients are the steady effects of flags and levels.
    rows: Rows

    def without(self, fold: int) -> Tensor:
        """The mode had `fold` been left out, by one Newton step from that of all rows."""
        solution = self.solution
        held = np.flatnonzero(self.rows.fold == fold)
        design = self.design.take(held)
        own = Likelihood(design, self.rows.target[held], self.rows.marginal)
        point = own.at(solution.mode)
        rest = map(sub, solution.information, own.information(point), strict=False)
        posteriors = map(Posterior, rest, solution.precision, strict=False)
        step = -torch.stack(list(map(Posterior.solve, posteriors, point.slope, strict=True)))
        if not (design.log_ratios(step.float()).abs() > SAFE_STEP).any():
            return (solution.mode + step).float()
        # With intervals the likelihood is not concave, and a long step may lead anywhere.
        kept = np.flatnonzero(self.rows.fold != fold)
        others = Likelihood(self.design.take(kept), self.rows.target[kept], self.rows.marginal)
        found = line_search(others, others.at(solution.mode), step, solution.precision)
        return found.coefficients.float()

    def deviations(self, count: int, generator: torch.Generator) -> Tensor:
        """Draws from the posterior less its mode, [count, causes, coefficients]."""
        return torch.stack([own.deviations(count, generator) for own in self.doubted.posteriors], 1)

    def details(self, count: int, generator: torch.Generator) -> Details:
        variances = 1 / self.doubted.precision[:, np.argmax(self.terms.family == Family.JOINT)]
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
    rows: Rows, view: View, generator: torch.Generator, progress: Progress
) -> AdditiveFit:
    causes, nodes = rows.marginal.shape
    cosines = int(np.clip(SMOOTH_TERMS // max(view.ranked, 1), *COSINES))
    priors = [Prior(view.columns, view.components) for _ in range(causes)]
    first_progress, last_progress = progress.split(FIRST_WORK)

    main = main_terms(rows.features, cosines)
    design = Design(main, main[:, : view.detailed], rows.features.levels, _waves(nodes))
    terms = Terms.of(design, view, cosines)
    start = torch.zeros(causes, len(terms.family), dtype=torch.float64)
    likelihood = Likelihood(design, rows.target, rows.marginal)
    rough = solve(likelihood, start, terms, priors, ROUGHLY, first_progress).point

    basis = with_interactions(design, terms, rough, rows, view, cosines, generator)
    del main, design, likelihood  # Large tables need the room.
    design = basis(rows.features)
    terms = Terms.of(design, view, cosines)
    start = start.new_zeros(causes, len(terms.family))
    added = torch.from_numpy(np.isin(terms.family, [Family.JOINT, Family.FADE]))
    start[:, ~added] = rough.coefficients
    likelihood = Likelihood(design, rows.target, rows.marginal)
    solution = solve(likelihood, start, terms, priors, CLOSELY, last_progress)

    of_categories = terms.family == Family.LEVELS
    of_categories[terms.family == Family.LINEAR] = view.is_flag
    return AdditiveFit(
        basis,
        design,
        terms,
        solution,
        doubting(solution, terms, priors),
        torch.from_numpy(of_categories),
        rows,
    )


def _waves(nodes: int) -> Tensor:
    """Functions of the share of events so far.

    Effects drift along its normal score, since they often change fastest at either end.
    """
    clock = (torch.arange(nodes, dtype=torch.float32) + 0.5) / nodes
    score = normal_scores(clock)
    onset = torch.arange(nodes) < 2  # The third node is shared with the next stage.
    trends = torch.stack([score**0, score, BEND * (score.square() - 1), onset])
    return torch.cat([trends, fading_cosines(clock, min(WAVES, nodes) - 1).T[TRENDS:]])
