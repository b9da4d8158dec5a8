"""ISF with a scikit-learn face: a raw table in, and nothing to tune."""

import io
from collections.abc import Iterator
from importlib import import_module
from typing import Self, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torchtuples import TupleTree

from .._utils import validation
from .._utils.class_only import class_only
from .._utils.seeding import seeded
from .._utils.types import Device, File, Path, Table, Vector
from ..data.columns import Columns
from ..data.folds import fold_numbers
from ..data.frames import as_pandas, as_table
from ..data.outcomes import Outcomes, OutcomesLike, read_weights
from ..data.tensors import split
from ..evaluation.bands import cumulative_hazard, margin
from ..evaluation.concordance import harrells_concordance
from ..hazard.target import Target
from ..model import storage
from ..model.inference import RunOptions
from ..model.isf import ISF
from ..model.labels import LabTransISF
from ..net.baseline import marginal_baseline
from ..net.ensemble import Ensemble
from .members import Rows, Workshop
from .table_predictions import TablePredictions

FIFTHS = 5
KIND = "ISFEstimator"
FITTED = "ensemble_", "columns_", "n_features_in_", "unique_times_", "feature_names_in_"


class ISFEstimator(TablePredictions, BaseEstimator):
    """An ensemble of ISF models that prepares its own columns, grid and validation rows.

    Several kinds of member, from proportional hazards to embedded MLPs, are each trained `n_splits`
    times, stopping early on a different fifth of the rows. Held-out likelihood weights the kinds.

    Arguments:
        n_splits: 1 to 5; fewer is quicker and less accurate.
        max_epochs: the most that a member trains for.
        device: as for pycox; the CPU by default, which suits these small nets.
        verbose: show a progress bar on fits that take over a few seconds.
        random_state: as for scikit-learn; the same integer gives the same model.
    """

    __module__ = "pycox_isf"  # What a pickle names, so that it outlasts any move of this file.

    def __init__(
        self,
        *,
        n_splits: int = FIFTHS,
        max_epochs: int = 200,
        device: Device = "cpu",
        verbose: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_splits = n_splits
        self.max_epochs = max_epochs
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @property
    def net(self) -> Ensemble:
        check_is_fitted(self)
        return self.ensemble_

    def fit(self, X: Table, y: OutcomesLike, sample_weight: Vector | None = None) -> Self:
        """Fit the ensemble. If this is interrupted, an earlier fit stays whole.

        Arguments:
            X: a table of numbers, text and categories, which may have gaps.
            y: outcomes of any kind.
            sample_weight: how many subjects each row stands for.

        Returns:
            This estimator.
        """
        if validation.count(self.n_splits, "n_splits") > FIFTHS:
            raise ValueError(f"`n_splits` is at most {FIFTHS}: each holds out a fifth of the rows.")
        validation.count(self.max_epochs, "max_epochs")
        validation.same_order(X, y, sample_weight)
        X = as_pandas(X)
        table = as_table(X)
        outcomes = Outcomes.read(y)
        validation.same_length(X=table, y=outcomes)
        weights = read_weights(sample_weight, len(outcomes))
        counted = weights > 0
        table = table[counted]
        outcomes = outcomes[counted]
        weights = weights[counted]
        if not outcomes.happened.any():
            raise ValueError("There are no events to learn from. Check how `events` is coded.")

        columns = Columns.fit(table, weights, outcomes.subject)
        labtrans = LabTransISF()
        target = labtrans.fit_transform(outcomes, weights=weights)
        cuts = np.asarray(labtrans.cuts)
        rows = Rows(columns.transform(table), Target(*map(torch.from_numpy, target)))
        workshop = Workshop(
            cuts=cuts,
            baseline=marginal_baseline(target, cuts, labtrans.causes),
            continuous=columns.continuous,
            max_epochs=self.max_epochs,
            device=self.device,
        )
        seed = int(check_random_state(self.random_state).randint(2**31))
        with seeded(seed):
            fifth = fold_numbers(outcomes, FIFTHS, seed)
            ensemble = workshop.fit_ensemble(rows, fifth, self.n_splits, self.verbose)
        return self._become(ensemble, columns, named=isinstance(X, pd.DataFrame))

    def predict(self, X: Table) -> np.ndarray:
        """A risk score, as scikit-survival's models give: see `predict_risk`.

        Arguments:
            X: a table with the columns seen in `fit`.

        Returns:
            [subjects]; higher is worse.
        """
        return np.asarray(self.predict_risk(X))

    def score(self, X: Table, y: OutcomesLike) -> float:
        """How well `predict` ranks, as in scikit-survival.

        Arguments:
            X: a table with the columns seen in `fit`.
            y: right-censored outcomes.

        Returns:
            Harrell's concordance.
        """
        validation.same_order(X, y)
        durations, events = Outcomes.read(y).durations_and_events("`score`")
        risk = self.predict(X)
        validation.same_length(X=risk, y=durations)
        return harrells_concordance(risk, durations, events)

    def predict_surv_band(
        self, X: Table, times: Vector | None = None, *, level: float = 0.9
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A pointwise band from the members' disagreement.

        It is no exact confidence band; docs/results.md gives its measured coverage.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            level: the band's nominal coverage.

        Returns:
            The low and the high curves, laid out as by `predict_surv_df`.
        """
        surv = self.predict_surv_df(X, times)
        draws = self.predict_surv_draws(X, surv.index.to_numpy())
        logs = ((weight, np.log(cumulative_hazard(curves.T))) for weight, curves in draws)
        half = margin(logs, level)
        return surv ** np.exp(half), surv ** np.exp(-half)

    def predict_surv_draws(
        self, X: Table, times: Vector | None = None
    ) -> Iterator[tuple[float, np.ndarray]]:
        """The members' own curves, from which bands are made.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.

        Returns:
            Each member's weight and survival [subjects, times], one at a time.
        """
        x = self.columns_.transform(X)
        for weight, net in zip(self.net.weights.tolist(), self.net.nets, strict=True):
            member = ISF(net, device=self.net.weights.device)
            yield weight, np.asarray(member.predict_surv(x, times=times))

    def save(self, path: Path) -> None:
        """Write the members and the column preparation to one file, atomically.

        Arguments:
            path: the file to write.
        """
        storage.write(path, self._contents())

    @class_only
    def load(cls, path: File) -> Self:
        """Open a file from `save`, running none of its bytes as code.

        Arguments:
            path: the file.

        Returns:
            The saved estimator, on the CPU.
        """
        contents = storage.read(path, KIND)
        validation.check_known(contents["settings"], cls._get_param_names(), "estimator")
        return cls(**contents["settings"])._restore(contents)

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the fit as `save` writes it, and so opens in later releases too."""
        state = {name: value for name, value in self.__dict__.items() if name not in FITTED}
        if hasattr(self, "ensemble_"):
            file = io.BytesIO()
            torch.save(self._contents(), file)
            state["fit"] = file.getvalue()
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        if saved := self.__dict__.pop("fit", None):
            self._restore(storage.read(io.BytesIO(saved), KIND))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = True
        return tags

    def _contents(self) -> storage.Contents:
        seed = self.random_state
        contents = storage.pack(KIND, self.net)
        contents["settings"] = {
            "n_splits": int(self.n_splits),
            "max_epochs": int(self.max_epochs),
            "device": "cpu",
            "verbose": bool(self.verbose),
            "random_state": int(seed) if isinstance(seed, int | np.integer) else None,
        }
        contents["columns"] = self.columns_.to_state()
        contents["named"] = hasattr(self, "feature_names_in_")
        return contents

    def _restore(self, contents: storage.Contents) -> Self:
        ensemble = cast(Ensemble, storage.unpack(contents))
        return self._become(ensemble, Columns.from_state(contents["columns"]), contents["named"])

    def _become(self, ensemble: Ensemble, columns: Columns, named: bool) -> Self:
        import_module("sksurv")  # It gives scikit-learn's Pipeline its methods for curves.
        self.ensemble_ = ensemble.eval()
        self.columns_ = columns
        self.n_features_in_ = len(columns.names)
        self.unique_times_ = self.prediction_times
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        return self

    def _batches(self, input: Table, run: RunOptions) -> Iterator[TupleTree]:
        device = self.net.weights.device
        cells = self.columns_.read(input)
        if not len(cells):
            raise ValueError("The data has no rows.")
        for part in split(cells, validation.count(run.batch_size, "batch_size")):
            yield TupleTree([torch.from_numpy(self.columns_.matrix(np.asarray(part))).to(device)])
