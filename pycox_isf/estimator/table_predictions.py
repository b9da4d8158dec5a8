"""Curves over time, with scikit-learn's order of arguments: `(X, times, *, ...)`."""

import numpy as np
import pandas as pd

from .._utils.types import Table, Values, Vector
from ..evaluation.curve_frames import as_subject_labels
from ..model.inference import BATCH_SIZE, RunOptions
from ..model.predictions import Predictions


class TablePredictions(Predictions):
    """The second positional argument, where there is one, is the times."""

    def predict_surv(
        self,
        X: Table,
        times: Vector | None = None,
        *,
        given: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool = True,
    ) -> Values:
        """The probability of being event-free.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            given: a time survived so far, shared or one per subject.
            batch_size: the rows read at once.
            numpy: False gives a tensor.

        Returns:
            [subjects, times].
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._survival(X, times, given, run)

    def predict_surv_df(
        self,
        X: Table,
        times: Vector | None = None,
        *,
        given: Vector | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> pd.DataFrame:
        """The probability of being event-free, as EvalSurv takes it.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            given: a time survived so far, shared or one per subject.
            batch_size: the rows read at once.

        Returns:
            A row per time, and a column per subject that X's index labels.
        """
        run = RunOptions(batch_size=batch_size, numpy=True)
        return self._frame(self._survival(X, times, given, run), X, times)

    def predict_hazard(
        self,
        X: Table,
        times: Vector | None = None,
        *,
        cause: int | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool = True,
    ) -> Values:
        """The hazard, as a rate per unit of your time.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            cause: one of the competing causes; by default all together.
            batch_size: the rows read at once.
            numpy: False gives a tensor.

        Returns:
            [subjects, times].
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._hazard(X, times, cause, run)

    def predict_pmf(self, X: Table, *, batch_size: int = BATCH_SIZE, numpy: bool = True) -> Values:
        """The probability that the event falls in the cell after each cut.

        Arguments:
            X: a table with the columns seen in `fit`.
            batch_size: the rows read at once.
            numpy: False gives a tensor.

        Returns:
            [subjects, cuts]; the last column is the mass past the grid.
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._pmf(X, run)

    def predict_cumulative_hazard(
        self,
        X: Table,
        times: Vector | None = None,
        *,
        batch_size: int = BATCH_SIZE,
        numpy: bool = True,
    ) -> Values:
        """The cumulative hazard.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            batch_size: the rows read at once.
            numpy: False gives a tensor.

        Returns:
            [subjects, times].
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._cumulative_hazard(X, times, run)

    def predict_density(
        self,
        X: Table,
        times: Vector | None = None,
        *,
        batch_size: int = BATCH_SIZE,
        numpy: bool = True,
    ) -> Values:
        """The density of the event time, per unit of your time.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            batch_size: the rows read at once.
            numpy: False gives a tensor.

        Returns:
            [subjects, times].
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._density(X, times, run)

    def predict_cif(
        self,
        X: Table,
        times: Vector | None = None,
        *,
        given: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool = True,
    ) -> Values:
        """The cumulative incidence of each cause.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; `prediction_times` by default.
            given: a time survived so far, shared or one per subject.
            batch_size: the rows read at once.
            numpy: False gives a tensor.

        Returns:
            [causes, times, subjects], as from pycox's DeepHit.
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._incidence(X, times, given, run)

    def predict_survival_function(self, X: Table, return_array: bool = False) -> np.ndarray:
        """Survival, as scikit-survival gives it.

        Arguments:
            X: a table with the columns seen in `fit`.
            return_array: give the values at `unique_times_` instead.

        Returns:
            A step function for each subject, or an array [subjects, times].
        """
        values = np.asarray(self.predict_surv(X))
        return values if return_array else self._step_functions(X, values, is_survival=True)

    def predict_cumulative_hazard_function(
        self, X: Table, return_array: bool = False
    ) -> np.ndarray:
        """The cumulative hazard, as scikit-survival gives it.

        Arguments:
            X: a table with the columns seen in `fit`.
            return_array: give the values at `unique_times_` instead.

        Returns:
            A step function for each subject, or an array [subjects, times].
        """
        values = np.asarray(self.predict_cumulative_hazard(X))
        return values if return_array else self._step_functions(X, values, is_survival=False)

    def _frame(self, values: Values, X: Table, times: Vector | None) -> pd.DataFrame:
        frame = self._survival_frame(values, times)
        if isinstance(X, pd.DataFrame):
            frame.columns = as_subject_labels(X.index)
        return frame

    def _step_functions(self, X: Table, values: np.ndarray, is_survival: bool) -> np.ndarray:
        from .step_functions import StepsWithTail  # Importing scikit-survival takes time.

        grid = self._grid
        hazards = np.ravel(self.predict_hazard(X, grid.time(np.array([grid.cells + 1]))))
        rows = zip(values, hazards, strict=True)
        return np.array([StepsWithTail(grid, row, hazard, is_survival) for row, hazard in rows])
