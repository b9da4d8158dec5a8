"""ISF with a scikit-learn face: a raw table in, and nothing to tune."""

import io
from collections.abc import Iterator
from importlib import import_module
from typing import Self, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torchtuples import TupleTree

from .._utils import validation
from .._utils.class_only import class_only
from .._utils.devices import made_on_the_cpu
from .._utils.forks import keep_children_serial
from .._utils.threads import one_thread
from .._utils.types import Device, File, Path, Table, Vector
from ..data.columns import Columns
from ..data.frames import as_pandas, as_table
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.weights import read_scored, row_weights
from ..evaluation.adapters import as_predictor
from ..evaluation.binned import likelihood_gain
from ..evaluation.rank_concordance import harrells_concordance, over_causes
from ..hazard.target import check_causes
from ..model import storage
from ..model.examples import EXAMPLE_ROWS
from ..model.inference import RunOptions
from .bands import Bands
from .blend import Blend
from .fitting import fit_blend
from .nets.plan import Budget
from .old_formats import Ensemble, migrated
from .progress import showing_progress
from .sample import FOLDS, Sample, read_groups
from .shrinkage import refuse_subgroup
from .summary import Record, Summary, record_of

KIND = "ISFEstimator"
FITTED = "net_", "columns_", "record_", "n_features_in_", "unique_times_", "feature_names_in_"


class ISFEstimator(Bands, BaseEstimator):
    """A model for tables, which prepares its own columns, grid and validation rows.

    It blends an additive Bayesian hazard, fitted to all rows, with small ISF nets that each stop
    early on a different fifth of them. Held-out likelihood weights the two.

    Arguments:
        n_splits: the most nets, 1 to 5; fewer is quicker and less accurate.
        max_epochs: the most that the nets train for.
        device: for the nets and for predictions, as in pycox. The CPU suits these small nets.
        verbose: show a progress bar on fits that take over a few seconds.
        random_state: as for scikit-learn; the same integer gives the same model.
    """

    __module__ = "pycox_isf"  # What a pickle names, so that it outlasts any move of this file.

    def __init__(
        self,
        *,
        n_splits: int = FOLDS,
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
    def net(self) -> Blend | Ensemble:
        check_is_fitted(self)
        return self.net_

    def fit(
        self,
        X: Table,
        y: OutcomesLike,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> Self:
        """Fit the members. If this is interrupted, an earlier fit stays whole.

        Arguments:
            X: a table of numbers, text and categories, which may have gaps.
            y: outcomes of any kind.
            sample_weight: sampling or importance weights, on any scale. Counts of subjects go in
                `y`, as `count=`.
            groups: a label shared by rows that depend on each other, such as those of one patient
                or machine. They are held out together, and count for less than independent rows.

        Returns:
            This estimator.
        """
        if validation.count(self.n_splits, "n_splits") > FOLDS:
            raise ValueError(f"`n_splits` is at most {FOLDS}: each holds out a fifth of the rows.")
        validation.count(self.max_epochs, "max_epochs")
        validation.same_order(X, y, sample_weight, groups)
        X = as_pandas(X)
        table = as_table(X)
        outcomes = Outcomes.read(y)
        validation.same_length(X=table, y=outcomes)
        weights = row_weights(outcomes, sample_weight)
        counted = weights > 0
        group_codes = read_groups(groups, counted)
        table = table[counted]
        outcomes = outcomes[counted]
        weights = weights[counted]
        if not outcomes.happened.any():
            raise ValueError("There are no events to learn from. Check how `events` is coded.")

        keep_children_serial()
        found = "cuda" if self.device is None and torch.cuda.is_available() else "cpu"
        device = torch.device(found if self.device is None else self.device)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with (
            showing_progress(self.verbose) as progress,
            made_on_the_cpu(),
            one_thread("blas"),  # scipy's threads would spin against torch's.
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast(device.type, enabled=False),
        ):
            columns = Columns.fit(table, weights, outcomes.subject, outcomes.count)
            sample = Sample.gather(columns.transform(table), outcomes, weights, group_codes, rng)
            budget = Budget(self.n_splits, self.max_epochs)
            fit = fit_blend(sample, columns, budget, device, rng, progress)
        record = record_of(outcomes, weights, fit)
        return self._become(fit.blend, columns, record, named=isinstance(X, pd.DataFrame))

    def predict(self, X: Table) -> np.ndarray:
        """A risk score, as scikit-survival's models give: see `predict_risk`.

        Arguments:
            X: a table with the columns seen in `fit`.

        Returns:
            [subjects]; higher is worse.
        """
        return np.asarray(self.predict_risk(X))

    def score(self, X: Table, y: OutcomesLike, sample_weight: Vector | None = None) -> float:
        """One number for scikit-learn's searches; higher is better.

        Arguments:
            X: a table with the columns seen in `fit`.
            y: outcomes of any kind.
            sample_weight: sampling or importance weights, on any scale.

        Returns:
            Harrell's concordance of `predict`, as in scikit-survival; with competing risks, the
            mean of each cause's, weighted by its events. Intervals and start-stop rows, which have
            none, get the gain in log-likelihood per subject over a model with no covariates.
        """
        validation.same_order(X, y, sample_weight)
        outcomes, weights = read_scored(Outcomes.read(y), sample_weight)
        validation.same_length(X=as_table(X), y=outcomes)
        if not outcomes.has_status:
            return likelihood_gain(as_predictor(self), X, outcomes, weights)
        if self.net.causes == 1 or outcomes.cause is None:
            outcomes.refuse_competing("This model was fitted to a single risk.")
            return harrells_concordance(self.predict(X), outcomes, weights)
        check_causes(outcomes.events.max(), self.net.causes)

        def of_cause(cause: int) -> float:
            risk = np.asarray(self.predict_risk(X, cause=cause))
            return harrells_concordance(risk, outcomes, weights, cause)

        return over_causes(of_cause, outcomes, weights)

    def summary(self) -> Summary:
        """What the fit saw, and what it made of it.

        Returns:
            Tables of the data, the columns and the members, which print and display as one.
        """
        return Summary.of(self.net, self.columns_, self.record_)

    def save(self, path: Path) -> None:
        """Write the members and the column preparation to one file, atomically.

        Arguments:
            path: the file to write.
        """
        storage.write(path, self._contents())

    def export_onnx(self, path: Path, times: Vector | None = None) -> None:
        """Write the model as an ONNX graph, to serve without torch. It needs the `onnx` extra.

        Each column in use is an input [subjects] under its own name: float64 with NaN for a gap,
        or text with "" for one. The outputs are `survival` [subjects, times] and, with competing
        risks, `incidence` [subjects, causes, times].

        Arguments:
            path: the file to write.
            times: when to evaluate; `prediction_times` by default. The file's metadata lists them.
        """
        from ..model import onnx_graph
        from .onnx_columns import raw_columns

        at = self._times(times)
        columns = self.columns_
        cells = torch.zeros(
            EXAMPLE_ROWS, len(columns.numbers) + len(columns.levels), device="cpu"
        ).double()
        model = onnx_graph.trace(self.net, at, (cells,), columns.matrix)
        onnx_graph.write(path, model, raw_columns(model, columns))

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
        if hasattr(self, "net_"):
            state["fit"] = storage.as_bytes(self._contents())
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

    def _unshrunk(self, names: list[str], before: Table, after: Table) -> Self:
        """This model as `diagnostics` needs it, to tell what these columns do in these rows."""
        layout = self.columns_.layout
        # Each of many levels needs the others' support, and the nets of format 1 have no prior.
        names = [name for name in names if name not in layout.coded]
        if isinstance(self.net, Ensemble) or not names:
            return self
        for name in names:
            if name not in layout.numbering:
                raise ValueError(f"Column {name!r} did not vary in training, so has no effect.")
            if not self.net.can_unshrink(layout.numbering[name]):
                raise ValueError(
                    f"The table is so wide that column {name!r} counts only in a summary of many. "
                    "For its own effect, fit on fewer columns."
                )
        cells = (self.columns_.read(table, checked=False) for table in (before, after))
        old, new = (self.columns_.matrix(own).to(self.net.weights) for own in cells)
        if not self.net.has_all_products:
            refuse_subgroup(old, self.net.features, layout, names)
        net = self.net.unshrunk([layout.numbering[name] for name in names], old, new)
        return clone(self)._become(net, self.columns_, None, hasattr(self, "feature_names_in_"))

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
        if self.record_:
            contents["record"] = self.record_
        return contents

    def _restore(self, contents: storage.Contents) -> Self:
        with made_on_the_cpu():
            net = cast(Blend | Ensemble, storage.unpack(migrated(contents)))
        columns = Columns.from_state(contents["columns"])
        record = cast(Record | None, contents.get("record"))
        return self._become(net, columns, record, contents["named"])

    def _become(
        self, net: Blend | Ensemble, columns: Columns, record: Record | None, named: bool
    ) -> Self:
        import_module("sksurv")  # It gives scikit-learn's Pipeline its methods for curves.
        self.net_ = net.eval()
        self.record_ = record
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
        for part in cells.split(validation.count(run.batch_size, "batch_size")):
            yield TupleTree([self.columns_.matrix(part).to(device)])
