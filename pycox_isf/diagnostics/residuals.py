"""What happened less what was predicted, made whole again where censoring hides it."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._utils.types import Table
from ..data.outcomes import Outcomes
from ..data.trees import take
from ..evaluation.adapters import as_predictor
from ..evaluation.censoring import Censoring, censoring_steps, fit_censoring
from .what_if import Outlook

FEWEST_CENSORED = 30  # For a model of censoring; fewer get Kaplan-Meier's estimate.
MAX_WEIGHT = 50
LEAST_SURVIVAL = 1e-6


@dataclass(frozen=True)
class Models:
    """Those of outcome and censoring, for risks at the times `at`."""

    estimator: BaseEstimator
    X: Table
    y: Outcomes
    cause: int | None
    at: np.ndarray

    def of_outcome(self, train: np.ndarray) -> Outlook:
        fitted = clone(self.estimator).fit(take(self.X, train), self.y[train].for_estimators())
        return Outlook(as_predictor(fitted), self.cause)

    def residuals(
        self, outlook: Outlook, train: np.ndarray, test: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's status less its risk [subjects, times], and its chance of being followed.

        A censored subject's status is replaced by its risk given survival so far, and the others
        make up for that as far as they might have been censored (Robins and Rotnitzky, 1992).
        """
        y = self.y[test]
        table = take(self.X, test)
        steps = self._steps()
        followed = np.pad(self._followed(train, test, steps), [(0, 0), (1, 0)], constant_values=1)
        bounded = followed.clip(1 / MAX_WEIGHT)

        own_step = np.searchsorted(steps, y.lower)[:, None]
        lost = ~y.happened[:, None] & (own_step == np.arange(len(steps)))
        exposed = lost | (own_step > np.arange(len(steps)))
        surprises = (lost - exposed * (1 - bounded[:, 1:] / bounded[:, :-1])) / bounded[:, 1:]

        times = np.r_[steps, self.at]
        curves = outlook.curves(table, times)
        so_far, risks = np.hsplit(outlook.risk(curves), [len(steps)])
        survival = curves if self.cause is None else outlook.predictor.survival(table, times)
        alive = survival[:, : len(steps)].clip(LEAST_SURVIVAL)
        before = np.searchsorted(steps, self.at)

        def summed(terms: np.ndarray) -> np.ndarray:
            return np.pad(terms.cumsum(1), [(0, 0), (1, 0)])[:, before]

        cases = y.of_cause(self.cause)[:, None] & (y.upper[:, None] <= self.at)
        seen = cases / np.take_along_axis(bounded, own_step, 1)
        made_up = risks * summed(surprises / alive) - summed(surprises * so_far / alive)
        return seen + made_up - risks, followed[:, -1]

    def _steps(self) -> np.ndarray:
        """Times of censoring, with the last one before each of `at`."""
        censored = np.sort(self.y.lower[~self.y.happened & (self.y.lower < self.at.max())])
        before = np.searchsorted(censored, self.at)
        return np.union1d(censoring_steps(censored), censored[before[before > 0] - 1])

    def _followed(self, train: np.ndarray, test: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The chance [subjects, steps] of being followed past each step."""
        y = self.y[train]
        if (~y.happened & (y.lower < self.at.max())).sum() >= FEWEST_CENSORED:
            model = fit_censoring(self.estimator, take(self.X, train), y)
            return model.survival(take(self.X, test), steps)
        censoring = Censoring(self.y)
        shared = censoring.chances[np.searchsorted(censoring.times, steps, "right"), 0].numpy()
        return np.tile(shared, (len(test), 1))
