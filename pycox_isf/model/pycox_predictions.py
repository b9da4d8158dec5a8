"""Curves over time, with pycox's order of arguments."""

from collections.abc import Iterator
from functools import lru_cache

import pandas as pd
from torch import Tensor
from torchtuples import TupleTree

from .._utils.types import Inputs, Values, Vector
from .._utils.validation import count
from ..hazard.grid import Grid
from ..net.isf_net import ISFNet
from .inference import BATCH_SIZE, RunOptions
from .predictions import Predictions


class PycoxPredictions(Predictions):
    """The second positional argument, where there is one, is the batch size."""

    net: ISFNet

    def predict_surv(
        self,
        input: Inputs,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
        *,
        times: Vector | None = None,
        given: Vector | None = None,
    ) -> Values:
        """The probability of being event-free.

        Arguments:
            input: features in a form that `fit` takes, or a loader of them.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.
            eval_: turn dropout and batch statistics off.
            to_cpu: move a tensor result to the CPU.
            num_workers: processes that load the batches.
            times: when to evaluate; `prediction_times` by default.
            given: a time survived so far, shared or one per subject.

        Returns:
            [subjects, times].
        """
        run = RunOptions(
            batch_size=batch_size, numpy=numpy, eval_=eval_, to_cpu=to_cpu, num_workers=num_workers
        )
        return self._survival(input, times, given, run)

    def predict_surv_df(
        self,
        input: Inputs,
        batch_size: int = BATCH_SIZE,
        eval_: bool = True,
        num_workers: int = 0,
        *,
        times: Vector | None = None,
        given: Vector | None = None,
    ) -> pd.DataFrame:
        """The probability of being event-free, as EvalSurv takes it.

        Arguments:
            input: features in a form that `fit` takes, or a loader of them.
            batch_size: the rows read at once.
            eval_: turn dropout and batch statistics off.
            num_workers: processes that load the batches.
            times: when to evaluate; `prediction_times` by default.
            given: a time survived so far, shared or one per subject.

        Returns:
            A row per time and a column per subject.
        """
        run = RunOptions(batch_size=batch_size, eval_=eval_, num_workers=num_workers, numpy=True)
        return self._survival_frame(self._survival(input, times, given, run), times)

    def predict_hazard(
        self,
        input: Inputs,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
        *,
        times: Vector | None = None,
        cause: int | None = None,
    ) -> Values:
        """The hazard, as a rate per unit of your time.

        Arguments:
            input: features in a form that `fit` takes, or a loader of them.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.
            eval_: turn dropout and batch statistics off.
            to_cpu: move a tensor result to the CPU.
            num_workers: processes that load the batches.
            times: when to evaluate; `prediction_times` by default.
            cause: one of the competing causes; by default all together.

        Returns:
            [subjects, times].
        """
        run = RunOptions(
            batch_size=batch_size, numpy=numpy, eval_=eval_, to_cpu=to_cpu, num_workers=num_workers
        )
        return self._hazard(input, times, cause, run)

    def predict_pmf(
        self,
        input: Inputs,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
    ) -> Values:
        """The probability that the event falls in the cell after each cut.

        Arguments:
            input: features in a form that `fit` takes, or a loader of them.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.
            eval_: turn dropout and batch statistics off.
            to_cpu: move a tensor result to the CPU.
            num_workers: processes that load the batches.

        Returns:
            [subjects, cuts]; the last column is the mass past the grid.
        """
        run = RunOptions(
            batch_size=batch_size, numpy=numpy, eval_=eval_, to_cpu=to_cpu, num_workers=num_workers
        )
        return self._pmf(input, run)

    def predict_cumulative_hazard(
        self,
        input: Inputs,
        *,
        times: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
    ) -> Values:
        """The cumulative hazard.

        Arguments:
            input: features in a form that `fit` takes, or a loader of them.
            times: when to evaluate; `prediction_times` by default.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.

        Returns:
            [subjects, times].
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._cumulative_hazard(input, times, run)

    def predict_density(
        self,
        input: Inputs,
        *,
        times: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
    ) -> Values:
        """The density of the event time, per unit of your time.

        Arguments:
            input: features in a form that `fit` takes, or a loader of them.
            times: when to evaluate; `prediction_times` by default.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.

        Returns:
            [subjects, times].
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._density(input, times, run)

    def predict_cif(
        self,
        input: Inputs,
        *,
        times: Vector | None = None,
        given: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
    ) -> Values:
        """The cumulative incidence of each cause.

        Arguments:
            input: features in a form that `fit` takes, or a loader of them.
            times: when to evaluate; `prediction_times` by default.
            given: a time survived so far, shared or one per subject.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.

        Returns:
            [causes, times, subjects], as from pycox's DeepHit.
        """
        run = RunOptions(batch_size=batch_size, numpy=numpy)
        return self._incidence(input, times, given, run)

    def _logits(self, batch: TupleTree, size: int, nodes: int) -> Iterator[Tensor]:
        """Only the encoder knows which of a batch's rows belong to one subject."""
        subjects = self.net._subjects(*batch)
        return (self.net.head._logits(rows, self._sub, nodes) for rows in subjects.split(size))


_refined = lru_cache(8)(Grid.refine)


class Interpolation(PycoxPredictions):
    """A model's predictions, with the net asked afresh on a grid `sub` times finer."""

    def __init__(self, model: PycoxPredictions, sub: int) -> None:
        self.model = model
        self._sub = count(sub, "sub")
        self.duration_index = self._grid.cuts

    @property
    def net(self) -> ISFNet:  # type: ignore[override]
        return self.model.net

    @property
    def _grid(self) -> Grid:
        return _refined(self.net.grid, self._sub)

    def _batches(self, input: Inputs, run: RunOptions) -> Iterator[TupleTree]:
        return self.model._batches(input, run)
