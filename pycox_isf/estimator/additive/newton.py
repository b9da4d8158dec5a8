"""Newton's method for the posterior mode, with the priors learned between its steps."""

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
ROUND_OFF = 1e-7  # Of the likelihood, whose terms are float32.
UPDATES_PER_STEP = 2  # They need no pass over the rows.
FURTHER_UPDATES = 6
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
) -> Solution:
    """The mode under the `priors`, which are updated in place."""
    point = likelihood.at(start)
    precision = _precision(priors, terms)
    for turn in progress.of(range(MAX_STEPS), goal.learning + EXTRA_STEPS):
        solution = _around(point, precision, likelihood.information(point))
        for _ in range(UPDATES_PER_STEP if 0 < turn <= goal.learning else 0):
            precision = _learn(priors, terms, solution)
            solution = _around(point, precision, solution.information)
        step, gain = _step(solution)
        learned = turn >= goal.learning
        if learned and gain < goal.nats + ROUND_OFF * abs(point.value):
            return solution._replace(point=likelihood.at(point.coefficients + step))
        point = line_search(likelihood, point, step, precision)
        if learned and point is solution.point:
            break
    return solution


def doubting(solution: Solution, terms: Terms, priors: list[Prior]) -> Solution:
    """With each prior as wide as further learning would make it.

    Stopping that early predicts well from few rows, but understates how much they leave open.
    """
    further = solution
    for _ in range(FURTHER_UPDATES):
        further = _around(solution.point, _learn(priors, terms, further), solution.information)
    widest = solution.precision.minimum(further.precision)
    return _around(solution.point, widest, solution.information)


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
    slope = solution.point.slope - solution.precision * solution.mode
    step = torch.stack([p.solve(own) for p, own in zip(solution.posteriors, slope, strict=True)])
    return step, float((slope * step).sum()) / 2


def line_search(likelihood: Likelihood, start: Point, step: Tensor, precision: Tensor) -> Point:
    """The first of the step's halvings that raises the posterior, or else the start."""

    def height(point: Point) -> float:
        return point.value - float((precision * point.coefficients.square()).sum()) / 2

    to_beat = height(start)
    for halvings in range(MAX_HALVINGS):
        point = likelihood.at(start.coefficients + step / 2**halvings)
        if height(point) >= to_beat:
            return point
    return start
