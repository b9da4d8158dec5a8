"""Newton's method for the posterior mode, with the priors learned between its steps."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..progress import Progress
from .curvature import Information, Likelihood, Point
from .posterior import Posterior
from .priors import Prior
from .terms import Terms

MAX_STEPS = 50
MAX_HALVINGS = 12
ENOUGH = 0.15  # Of the rise along a straight line; Newton's step on a parabola has half.
NATS_PER_EVENT = 2e-5  # From the mode; on many rows, far less than the estimate's own error.
UPDATES_PER_STEP = 2  # They need no pass over the rows.
FAR = 0.1  # Nats an event from the mode. Priors that were learned so far off are learned again.
EXTRA_STEPS = 2  # Beyond those that update the priors, as a rule.


class Goal(NamedTuple):
    learning: int  # The steps that update the priors.
    nats: float  # From the mode.


class Solution(NamedTuple):
    point: Point
    precision: Tensor  # The prior's, [causes, coefficients].
    information: list[Information]
    posteriors: list[Posterior]

    @property
    def mode(self) -> Tensor:
        return self.point.coefficients


def solve(
    likelihood: Likelihood,
    start: Tensor,
    terms: Terms,
    priors: list[Prior],
    goal: Goal,
    progress: Progress,
    stride: int = 1,
) -> Solution:
    """The mode under the `priors`, which are updated in place.

    With a `stride`, the curvature is that of a sample while the priors are learned. That of all
    rows is then found once, and serves the remaining steps.
    """
    point = likelihood.at(start)
    precision = _precision(priors, terms)
    events = likelihood.observed.target.event_weight
    sample = likelihood.thinned(stride) if stride > 1 else likelihood
    learning = False
    information: list[Information] = []
    is_final = False
    for turn in progress.of(range(MAX_STEPS), goal.learning + EXTRA_STEPS):
        if not is_final:
            is_final = stride > 1 and turn > 0 and not learning
            information = (likelihood if is_final else sample).information(point.coefficients)
        solution = _around(point, precision, information)
        for _ in range(UPDATES_PER_STEP * learning):
            precision = _learn(priors, terms, solution)
            solution = _around(point, precision, information)
        step, gain = _step(solution)
        may_stop = turn >= goal.learning and (stride == 1 or is_final)
        if may_stop and gain < goal.nats + NATS_PER_EVENT * events:
            return solution._replace(point=likelihood.at(point.coefficients + step))
        point = line_search(likelihood, point, step, precision)
        if may_stop and point is solution.point:
            break
        learning = turn < goal.learning or gain > goal.nats + FAR * events
    return solution


def widened(solution: Solution, terms: Terms, priors: list[Prior]) -> Solution:
    """For bands: with priors as wide as further learning, and their own error, may make them.

    Stopping that early predicts well from few rows, but understates how much they leave open.
    """
    priors = deepcopy(priors)
    further = _around(solution.point, _learn(priors, terms, solution), solution.information)
    widest = solution.precision.minimum(_learn(priors, terms, further))
    inflation = torch.from_numpy(np.array([prior.inflation(terms) for prior in priors]))
    return _around(solution.point, widest / inflation, solution.information)


def _learn(priors: list[Prior], terms: Terms, solution: Solution) -> Tensor:
    """Update the priors at where the next step would lead, and give their precision."""
    step, _ = _step(solution)
    for prior, mode, posterior in zip(
        priors, solution.mode + step, solution.posteriors, strict=True
    ):
        prior.learn(terms, mode.numpy(), posterior.variances().numpy())
    return _precision(priors, terms)


def _precision(priors: list[Prior], terms: Terms) -> Tensor:
    return 1 / torch.from_numpy(np.array([prior.of(terms) for prior in priors]))


def _around(point: Point, precision: Tensor, information: list[Information]) -> Solution:
    posteriors = [Posterior(*pair) for pair in zip(information, precision, strict=True)]
    return Solution(point, precision, information, posteriors)


def _step(solution: Solution) -> tuple[Tensor, float]:
    """Newton's step, and the nats that it promises."""
    gradient = solution.point.gradient - solution.precision * solution.mode
    step = torch.stack([p.solve(own) for p, own in zip(solution.posteriors, gradient, strict=True)])
    return step, float((gradient * step).sum()) / 2


def line_search(likelihood: Likelihood, start: Point, step: Tensor, precision: Tensor) -> Point:
    """The first of the step's halvings that meets Armijo's condition, or else the start."""

    def objective(point: Point) -> float:
        return point.value - float((precision * point.coefficients.square()).sum()) / 2

    to_beat = objective(start)
    rise = float(((start.gradient - precision * start.coefficients) * step).sum().clamp(min=0))
    for halvings in range(MAX_HALVINGS):
        point = likelihood.at(start.coefficients + step / 2**halvings)
        if objective(point) >= to_beat + ENOUGH * rise / 2**halvings:
            return point
    return start
