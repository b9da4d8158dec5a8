"""ISF with a scikit-learn face: a raw table in, and nothing to tune."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from . import checks, storage
from .columns import Columns, as_table
from .concordance import Concordance
from .draws import cumulative_hazard, margin
from .ensemble import Ensemble, stacking_weights
from .folds import fold_numbers
from .inputs import split
from .labels import LabTransISF
from .loss import log_likelihood
from .model import ISF
from .outcomes import as_outcomes, as_weights, durations_and_events
from .predictions import Predictions
from .recipes import fit_member, recipes_for
from .seeding import seeded

FIFTHS = 5


class ISFEstimator(Predictions, BaseEstimator):
    """An ensemble of ISF models that prepares its own columns, grid and validation rows.

    Four kinds of member, from proportional hazards to embedded MLPs, are each trained `n_splits`
    times, stopping early on a different fifth of the rows. Held-out likelihood weights the kinds.

    Arguments:
        n_splits: 1 to 5; fewer is quicker and less accurate.
        max_epochs: the most that a member trains for.
        device: as for pycox; the CPU by default, which suits these small nets.
        verbose: show a progress bar on fits that take over a few seconds.
        random_state: as for scikit-learn; the same integer gives the same model.
    """

    def __init__(
        self,
        *,
        n_splits: int = FIFTHS,
        max_epochs: int = 200,
        device: Any = "cpu",
        verbose: bool = True,
        random_state: Any = None,
    ) -> None:
        self.n_splits, self.max_epochs, self.device = n_splits, max_epochs, device
        self.verbose, self.random_state = verbose, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "ISFEstimator":
        """Fit to a table and any outcomes. If this is interrupted, an earlier fit stays whole."""
        if checks.count(self.n_splits, "n_splits") > FIFTHS:
            raise ValueError(f"`n_splits` is at most {FIFTHS}: each holds out a fifth of the rows.")
        checks.same_order(X, y[0] if isinstance(y, tuple) else None, sample_weight)
        table, y = as_table(X), as_outcomes(y)
        checks.same_length(X=table, y=y)
        weights = as_weights(sample_weight, len(y))
        table, y, weights = table[weights > 0], y[weights > 0], weights[weights > 0]
        if np.isinf(y.upper).all():
            raise ValueError("There are no events to learn from. Check how `events` is coded.")
        columns, labtrans = Columns.fit(table, weights), LabTransISF()
        rows = tt.tuplefy(columns.transform(table), labtrans.fit_transform(y, weights=weights))
        with seeded(seed := self._seed()):
            fifth = fold_numbers(y, FIFTHS, seed)
            ensemble = self._fit_ensemble(rows, fifth, columns.continuous, labtrans)
        return self._become(ensemble, columns, named=hasattr(X, "columns"))

    def predict(self, X: Any) -> np.ndarray:
        """A risk score, higher being worse: see `predict_risk`."""
        return self.predict_risk(X, numpy=True)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance of `predict`, as in scikit-survival."""
        durations, events = durations_and_events(y, user="`score`")
        risk = self.predict(X)
        checks.same_length(X=risk, y=durations)
        return Concordance(durations, events, np.zeros_like(events), -risk).value("half_ties")

    def predict_surv_df(self, X: Any, times: Any = None, *, given: Any = None) -> pd.DataFrame:  # type: ignore[override]
        """Survival with a row per time, and a column per subject labelled by X's index."""
        surv = super().predict_surv_df(X, times=times, given=given)
        return surv.set_axis(X.index, axis=1) if isinstance(X, pd.DataFrame) else surv

    def predict_surv_band(
        self, X: Any, times: Any = None, *, level: float = 0.9
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A pointwise (low, high) band from the members' disagreement, laid out as the curves are.

        It is no exact confidence band; docs/results.md gives its measured coverage.
        """
        surv = self.predict_surv_df(X, times)
        draws = self.predict_surv_draws(X, surv.index.to_numpy().clip(max=self._grid.end))
        half = margin(((w, np.log(cumulative_hazard(s))) for w, s in draws), level).T
        return surv ** np.exp(half), surv ** np.exp(-half)

    def predict_surv_draws(self, X: Any, times: Any = None) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each member's weight and survival [subjects, times]."""
        device, x = self.net.weights.device, self.columns_.transform(X)
        for weight, member in zip(self.net.weights.tolist(), self.net.members, strict=True):
            yield weight, ISF(member, device=device).predict_surv(x, times=times)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """scikit-survival's step functions, or their values at `unique_times_`."""
        return self._steps(self.predict_surv(X, numpy=True), return_array)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """scikit-survival's step functions, or their values at `unique_times_`."""
        return self._steps(self.predict_cumulative_hazard(X, numpy=True), return_array)

    def save(self, path: Any) -> None:
        """Write the members and the column preparation to one file, atomically."""
        settings = self.get_params() | {"device": "cpu"}
        settings = {k: int(v) if isinstance(v, np.integer) else v for k, v in settings.items()}
        if not isinstance(settings["random_state"], int):
            settings["random_state"] = None
        contents = {"settings": settings, "named": hasattr(self, "feature_names_in_")}
        contents |= storage.pack(self.net) | {"columns": self.columns_.state}
        storage.write(path, "ISFEstimator", contents)

    @classmethod
    def load(cls, path: Any) -> "ISFEstimator":
        """Open a file from `save`, on the CPU, running none of its bytes as code."""
        contents = storage.read(path, "ISFEstimator")
        ensemble, columns = storage.unpack(contents, None), Columns(contents["columns"])
        return cls(**contents["settings"])._become(ensemble, columns, contents["named"])

    @property
    def net(self) -> Ensemble:
        check_is_fitted(self)
        return self.ensemble_

    def survival_module(self, times: Any = None) -> Any:
        """A differentiable module from `columns_.transform(X)` to survival at `times`."""
        return super().survival_module(times)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = True
        return tags

    def _seed(self) -> int:
        if self.random_state is None:  # Follows numpy's global state, without advancing it.
            return int(copy.deepcopy(check_random_state(None)).randint(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

    def _fit_ensemble(
        self, rows: Any, fifth: np.ndarray, continuous: int, labtrans: Any
    ) -> Ensemble:
        x, (bounds, events, weights) = rows
        recipes = recipes_for(x.shape[1], int((events > 0).sum()))
        plan = [(kind, k) for kind in range(len(recipes)) for k in range(self.n_splits)]
        members, held_out = [], np.zeros((len(recipes), len(x)))
        for kind, k in tqdm(plan, "Members", leave=False, disable=not self.verbose, delay=3):
            train, val = rows.iloc[fifth != k], rows.iloc[fifth == k]
            options = continuous, labtrans, self.max_epochs, self.device
            member = fit_member(recipes[kind].turn(k), train, val, *options)
            members.append(member.net)
            held_out[kind, fifth == k] = np.concatenate(
                [
                    log_likelihood(member.predict(part, numpy=False, to_cpu=True), *target[:2])
                    for part, target in split(val.to_tensor(), 8224)
                ]
            )
        seen = fifth < self.n_splits
        mixture = stacking_weights(held_out[:, seen], weights[seen]).repeat(self.n_splits)
        ensemble = Ensemble(
            members, torch.tensor(mixture / self.n_splits), bool(bounds[:, 0].any())
        )
        ensemble.zero_grad()
        return ensemble.to(member.device)

    def _become(self, ensemble: Ensemble, columns: Columns, named: bool) -> "ISFEstimator":
        self.ensemble_, self.columns_ = ensemble.eval(), columns
        self.n_features_in_ = len(columns.state["names"])
        self.unique_times_ = self.prediction_times
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(columns.state["names"], dtype=object)
        return self

    def _batches(self, input: Any, batch_size: int, num_workers: int) -> Iterator[Any]:
        device = self.net.weights.device
        table = as_table(input, self.columns_.state["names"])
        if not len(table):
            raise ValueError("The data has no rows.")
        for part in split(table, checks.count(batch_size, "batch_size")):
            yield (torch.from_numpy(self.columns_.transform(part)).to(device),)

    def _steps(self, values: np.ndarray, return_array: bool) -> np.ndarray:
        from sksurv.functions import StepFunction

        if return_array:
            return values
        times, domain = self.unique_times_, (0, np.inf)  # Flat past the last cut.
        return np.array([StepFunction(times, row, domain=domain) for row in values])
