"""The chance of being under observation, by whose inverse every score weights its subjects."""

import copy
from typing import Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, clone
from torch import Tensor

from .._utils import validation
from .._utils.types import Table, Vector
from .._utils.validation import NoScore
from ..data.frames import as_pandas
from ..data.nonparametric import RiskSets
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.ties import tie_to
from ..data.trees import take
from ..data.weights import read_scored
from .adapters import Predictor, as_predictor
from .curve_frames import check_curves

MAX_STEPS = 100  # Of curves from covariates.


class Censoring:
    """Kaplan-Meier's estimate of the chance of having entered, and not yet been censored.

    At a tie, events come before censorings: someone censored at t is known to have survived t.
    So the chance is always read just before a time.

    Arguments:
        y: the outcomes to estimate it on, which need not be the ones scored. They may have delayed
            entry and competing causes.
        weights: sampling or importance weights, on any scale.

    >>> Censoring(([1, 2, 2, 3], [0, 1, 0, 1])).chance([1, 2, 3]).ravel()
    array([1.   , 0.75 , 0.375])
    """

    times: np.ndarray
    chances: Tensor  # [times + 1, subjects or 1]; row k holds up to and at times[k].

    def __init__(self, y: OutcomesLike, weights: Vector | None = None) -> None:
        validation.same_order(y, weights)
        outcomes, totals = read_scored(Outcomes.read(y), weights)
        outcomes.require_status("Censoring")
        sets = RiskSets(outcomes)
        self.times = sets.times
        self.chances = _chances(sets, torch.from_numpy(totals))

    @classmethod
    def from_covariates(
        cls, model: BaseEstimator, X: Table, y: OutcomesLike, X_scored: Table | None = None
    ) -> Self:
        """A chance for each subject, where censoring depends on the covariates.

        Arguments:
            model: an unfitted scikit-survival-style estimator, such as `ISFEstimator()`.
            X, y: the rows to fit it on. It is given their censorings as events.
            X_scored: the subjects to be scored, if they are others.

        Returns:
            The estimate, for those subjects alone.
        """
        validation.same_order(X, y)
        rows, outcomes = Outcomes.read(y).one_by_one()
        outcomes.require_status("Censoring")
        if outcomes.entry.any():
            raise ValueError(
                "A model of censoring says nothing of who enters when. With delayed entry, use "
                "`Censoring(y)`."
            )
        censored = outcomes.lower[~outcomes.happened]
        if not len(censored):
            return cls(outcomes)
        times = censoring_steps(censored)
        scored = X if X_scored is None else X_scored
        curves = fit_censoring(model, take(as_pandas(X), rows), outcomes).survival(scored, times)
        return cls._from_curves(pd.DataFrame(curves.T, times), len(curves), "post")

    def chance(self, times: Vector) -> np.ndarray:
        """The chance of being under observation.

        Arguments:
            times: when to evaluate.

        Returns:
            [times, subjects], with one column where all share it.
        """
        return self._at(validation.numbers(times, "times")).detach().numpy()

    def __getitem__(self, subjects: slice | np.ndarray) -> Self:
        part = copy.copy(self)
        part.chances = self.chances if self.is_shared else self.chances[:, subjects]
        return part

    @classmethod
    def _of(cls, times: np.ndarray, chances: Tensor) -> Self:
        censoring = cls.__new__(cls)
        censoring.times = times
        censoring.chances = chances
        return censoring

    @classmethod
    def _from_curves(cls, curves: pd.DataFrame, subjects: int, steps: str) -> Self:
        """From pycox's form, read at the row before a time ("post") or after it ("pre")."""
        check_curves(curves, subjects)
        validation.choice(steps, "steps", ("post", "pre"))
        values = curves.to_numpy(float)
        parts = (np.ones_like(values[:1]), values) if steps == "post" else (values, values[-1:])
        return cls._of(curves.index.to_numpy(float), torch.from_numpy(np.vstack(parts)))

    @property
    def is_shared(self) -> bool:
        return self.chances.shape[1] == 1

    def _step_of(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.times, tie_to(times, self.times))

    def _at(self, times: np.ndarray) -> Tensor:
        return self.chances[self._step_of(times)]

    def _at_own(self, times: np.ndarray) -> Tensor:
        """Each subject's chance at its own time."""
        subjects = 0 if self.is_shared else np.arange(len(times))
        return self.chances[torch.from_numpy(self._step_of(times)), subjects]


def fit_censoring(model: BaseEstimator, X: Table, y: Outcomes) -> Predictor:
    """An event was last at risk of censoring at the recorded time before its own."""
    recorded, place = np.unique(np.r_[0, y.lower], return_inverse=True)
    exits = recorded[(place[1:] - y.happened).clip(0)]
    return as_predictor(clone(model).fit(X, Outcomes.read(exits, ~y.happened).to_sksurv()))


def censoring_steps(censored: np.ndarray) -> np.ndarray:
    """The times at which a model's curves of censoring are read."""
    times = np.unique(censored)
    if len(times) <= MAX_STEPS:
        return times
    return np.unique(np.quantile(censored, np.linspace(0, 1, MAX_STEPS), method="lower"))


def estimate_censoring(sets: RiskSets, weights: Tensor) -> Censoring:
    return Censoring._of(sets.times, _chances(sets, weights))


def _chances(sets: RiskSets, weights: Tensor) -> Tensor:
    """Those at risk, over those alive. With no entry, that is the reversed Kaplan-Meier curve."""
    alive = sets.survival(weights)
    occupied = sets.occupied(weights)
    if sets.late.any() and (time := sets.first_unreached(weights)) is not None:
        raise NoScore(
            f"Everyone at risk has died by {time:g}, before others enter, so nothing links the two "
            "groups. Start later: keep the rows that go on past that time, and raise earlier "
            "entries to it."
        )
    chances = occupied * sets.at_risk(weights) / weights.sum() / alive[:-1].where(occupied, 1)
    # Once all have died, nobody is left to lose.
    last = int(occupied.nonzero().max())
    beyond = chances[last] * (alive[-1] == 0)
    return torch.cat([chances[: last + 1], beyond.expand(len(chances) - last)])[:, None]
