"""The estimator's uncertainty: draws of its curves, and bands from their spread."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._utils.types import Table, Vector
from ..evaluation.bands import Draw, margin
from ..evaluation.curve_frames import NEARLY_ONE
from ..hazard.curves import SMALLEST, Curves
from ..model.inference import RunOptions
from .blend import Blend
from .old_formats import Ensemble
from .table_predictions import TablePredictions

LARGEST = 1 / SMALLEST

type Reading = Callable[[Curves, np.ndarray], Tensor]
"""From curves and times to values [subjects, times]."""


class Bands(TablePredictions):
    """Each band is pointwise, and symmetric in the log of a hazard or a cumulative hazard."""

    if TYPE_CHECKING:

        @property
        def net(self) -> Blend | Ensemble: ...

    def predict_surv_band(
        self, X: Table, times: Vector | None = None, *, level: float = 0.9
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A band for survival.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            level: the share of true values that the band is to hold.

        Returns:
            The low and the high curves, laid out as by `predict_surv_df`.
        """
        least, most = self._band(Curves.cumulative_hazard, X, times, level)
        return np.exp(-most), np.exp(-least)

    def predict_cif_band(
        self, X: Table, times: Vector | None = None, *, cause: int, level: float = 0.9
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A band for one cause's cumulative incidence.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            cause: 1, 2, ...
            level: the share of true values that the band is to hold.

        Returns:
            The low and the high curves, laid out as by `predict_surv_df`.
        """
        self._check_cause(cause)

        def as_cumulative_hazard(curves: Curves, at: np.ndarray) -> Tensor:
            return -torch.log1p(-curves.incidence(at)[:, cause - 1].clamp(max=NEARLY_ONE))

        least, most = self._band(as_cumulative_hazard, X, times, level)
        return -np.expm1(-least), -np.expm1(-most)

    def predict_hazard_band(
        self, X: Table, times: Vector | None = None, *, cause: int | None = None, level: float = 0.9
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A band for the hazard.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            cause: one of the competing causes; by default all together.
            level: the share of true values that the band is to hold.

        Returns:
            The low and the high curves, laid out as by `predict_surv_df`.
        """
        self._check_cause(cause)
        return self._band(lambda curves, at: curves.hazard(at, cause), X, times, level)

    def predict_surv_draws(self, X: Table, times: Vector | None = None) -> Iterator[Draw]:
        """The curves from whose spread every band is made, those of `diagnostics` too.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.

        Returns:
            Each draw's weight and survival [subjects, times], one at a time.
        """
        return self._joined_draws(Curves.survival, X, times)

    def predict_cif_draws(self, X: Table, times: Vector | None = None) -> Iterator[Draw]:
        """The same draws, as incidences.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.

        Returns:
            Each draw's weight and incidences [subjects, causes, times], one at a time.
        """
        return self._joined_draws(Curves.incidence, X, times)

    def _joined_draws(self, read: Reading, X: Table, times: Vector | None) -> Iterator[Draw]:
        at = self._times(times)
        chunks = self._chunks(X, RunOptions(), len(at), self._grid.cells)
        for parts in zip(*(self._draws(read, x, at) for x in chunks), strict=True):
            weights, curves = zip(*parts, strict=True)
            yield weights[0], np.concatenate(curves)

    def _band(
        self, read: Reading, X: Table, times: Vector | None, level: float
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The limits of a positive quantity, around the model's own value."""
        at = self._times(times)
        lows = []
        highs = []
        for x in self._chunks(X, RunOptions(), len(at), self._grid.cells):
            draws = self._draws(read, x, at)
            logs = ((weight, np.log(values.clip(SMALLEST, LARGEST))) for weight, values in draws)
            factor = np.exp(margin(logs, level))
            with torch.no_grad():
                centre = read(Curves(self.net.predict(x), self._grid), at).cpu().numpy()
            lows.append((centre / factor).astype(np.float32))
            highs.append((centre * factor).astype(np.float32))
        return self._frame(np.concatenate(lows), X, at), self._frame(np.concatenate(highs), X, at)

    @torch.no_grad()
    def _draws(self, read: Reading, x: Tensor, at: np.ndarray) -> Iterator[Draw]:
        for weight, logits in self.net.draws(x):
            yield weight, read(Curves(logits, self._grid), at).cpu().numpy()

    def _chunks(self, X: Table, run: RunOptions, answers: int, cells: int) -> Iterator[Tensor]:
        size = self._chunk_size(answers, cells)
        return (chunk for (x,) in self._batches(X, run) for chunk in x.split(size))
