"""The prediction methods that `ISF` and its interpolation share."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from . import checks
from .curves import Curves
from .grid import Grid
from .inputs import row_count, split
from .labels import locate
from .loss import log_likelihood
from .modes import evaluating
from .outcomes import as_outcomes
from .survival_module import SurvivalModule

CHUNK_VALUES = {"cpu": 2**18, "cuda": 2**24}


class Predictions:
    """Methods take arrays, frames, tensors, tuples or a loader of inputs, and pycox's arguments.

    `times` are any times, `prediction_times` by default. `given` is a time, or one per subject,
    up to which survival is known; answers stay on the original time scale.
    """

    _sub = 1

    if TYPE_CHECKING:

        @property
        def net(self) -> Any: ...

    @property
    def _grid(self) -> Grid:
        if self.net.cuts is None:
            raise ValueError("The model has no grid. Give it `duration_index=labtrans.cuts`.")
        return Grid(self.net.cuts).refine(self._sub)

    @property
    def prediction_times(self) -> np.ndarray:
        """The default times of every curve: the cuts, and more between them."""
        return self._grid.dense_times()

    def predict_surv(
        self,
        input: Any,
        batch_size: int = 8224,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
        *,
        times: Any = None,
        given: Any = None,
    ) -> Any:
        """Survival [subjects, times]."""
        at = self._times(times)
        return self._read(
            lambda curves, given: curves.survival(at, given).float(),
            *(input, batch_size, numpy, eval_, to_cpu, num_workers),
            per_subject=self._given(given),
            columns=len(at),
        )

    def predict_surv_df(
        self,
        input: Any,
        batch_size: int = 8224,
        eval_: bool = True,
        num_workers: int = 0,
        *,
        times: Any = None,
        given: Any = None,
    ) -> pd.DataFrame:
        """Survival with a row per time and a column per subject, as EvalSurv takes it."""
        surv = self.predict_surv(
            input, batch_size, True, eval_, True, num_workers, times=times, given=given
        )
        index = self.prediction_times if times is None else checks.numbers(times, "times")
        return pd.DataFrame(surv.T, index, copy=False)

    def predict_hazard(
        self,
        input: Any,
        batch_size: int = 8224,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
        *,
        times: Any = None,
    ) -> Any:
        """The hazard [subjects, times], as a rate per unit of your time."""
        options = batch_size, numpy, eval_, to_cpu, num_workers
        return self._at_times(Curves.hazard, times, input, *options)

    def predict_pmf(
        self,
        input: Any,
        batch_size: int = 8224,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
    ) -> Any:
        """Probabilities [subjects, cuts] of the cell after each cut; the last is the open tail."""
        options = batch_size, numpy, eval_, to_cpu, num_workers
        return self._read(lambda curves, _: curves.pmf().float(), input, *options)

    def predict_cumulative_hazard(
        self, input: Any, *, times: Any = None, batch_size: int = 8224, numpy: bool | None = None
    ) -> Any:
        """The cumulative hazard [subjects, times]."""
        return self._at_times(Curves.cumulative_hazard, times, input, batch_size, numpy)

    def predict_density(
        self, input: Any, *, times: Any = None, batch_size: int = 8224, numpy: bool | None = None
    ) -> Any:
        """The density [subjects, times] of the event time, per unit of your time."""
        return self._at_times(Curves.density, times, input, batch_size, numpy)

    def predict_quantile(
        self,
        input: Any,
        q: Any = 0.5,
        *,
        given: Any = None,
        batch_size: int = 8224,
        numpy: bool | None = None,
    ) -> Any:
        """The time by which the event has probability `q`, or inf if that is past the last cut.

        One `q` gives [subjects], and several give [subjects, len(q)].
        """
        levels = checks.numbers(q, "q")
        if not ((levels >= 0) & (levels < 1)).all():
            raise ValueError(f"`q` must be at least 0 and below 1, not {q}.")
        times = self._read(
            lambda curves, given: curves.invert(-np.log1p(-levels), given),
            *(input, batch_size, numpy),
            per_subject=self._given(given),
            columns=len(levels),
        )
        return times if np.ndim(q) else times[:, 0]

    def predict_rmst(
        self,
        input: Any,
        horizon: float,
        *,
        given: Any = None,
        batch_size: int = 8224,
        numpy: bool | None = None,
    ) -> Any:
        """The restricted mean survival time [subjects]: the area under the curve to `horizon`."""
        if np.ndim(horizon) or not 0 <= horizon < np.inf:
            raise ValueError(f"`horizon` must be one finite time, 0 or later, not {horizon}.")
        self._times(horizon)
        return self._read(
            lambda curves, given: curves.restricted_mean(float(horizon), given),
            *(input, batch_size, numpy),
            per_subject=self._given(given),
        )

    def predict_risk(self, input: Any, *, batch_size: int = 8224, numpy: bool | None = None) -> Any:
        """One number a subject, higher being worse: the expected share of the grid's span lost."""
        grid = self._grid
        mean = self.predict_rmst(input, grid.end, batch_size=batch_size, numpy=numpy)
        return (grid.end - mean) / (grid.end - max(grid.origin, 0))

    def sample(
        self,
        input: Any,
        n: int = 1,
        *,
        seed: Any = None,
        given: Any = None,
        batch_size: int = 8224,
        numpy: bool | None = None,
    ) -> Any:
        """Event times [subjects, n] drawn from the model; inf is a time past the last cut."""
        n, rng = checks.count(n, "n"), np.random.default_rng(seed)
        return self._read(
            lambda curves, given: curves.invert(
                rng.exponential(size=(len(curves.rates), n)), given
            ),
            *(input, batch_size, numpy),
            per_subject=self._given(given),
            columns=n,
        )

    def log_likelihood(
        self, input: Any, y: Any, *, batch_size: int = 8224, numpy: bool | None = None
    ) -> Any:
        """Each subject's log-likelihood; an exact time counts by its density per unit of time."""
        y, grid = as_outcomes(y), self._grid
        bounds, events = locate(y, grid)
        exact = (events > 0) & (y.lower == y.upper)
        log_widths = exact * np.log(grid.widths[grid.cell(grid.snap(y.lower))])

        def terms(curves: Curves, rows: np.ndarray) -> Tensor:
            table = torch.tensor(rows, device=curves.logits.device)
            return log_likelihood(curves.logits.double(), table[:, :3], table[:, 3]) - table[:, 4]

        table = np.column_stack([bounds, events, log_widths])
        return self._read(terms, input, batch_size, numpy, per_subject=table)

    def survival_module(self, times: Any = None) -> SurvivalModule:
        """A differentiable module from inputs to survival at `times`."""
        return SurvivalModule(self.net, self._times(times))

    def risk_function(self, horizon: float) -> Callable[[Any], np.ndarray]:
        """A plain function from rows to the probability of the event by `horizon`, as for SHAP."""

        def risk(input: Any) -> np.ndarray:
            total = self.predict_cumulative_hazard(input, times=float(horizon), numpy=True)
            return -np.expm1(-total[:, 0])

        return risk

    def _batches(self, input: Any, batch_size: int, num_workers: int) -> Iterator[Any]:
        raise NotImplementedError

    def _logits(self, *input: Any) -> Tensor:
        return self.net.predict(*input)

    def _times(self, times: Any, name: str = "times") -> np.ndarray:
        if times is None:
            return self.prediction_times
        at, grid = checks.numbers(times, name), self._grid
        checks.refuse(np.isnan(at), f"`{name}` is missing", "Give real times.", **{name: at})
        if late := grid.beyond(at).sum():
            checks.warn(
                f"{late} requested times lie past the last cut ({grid.end:g}). Nothing was "
                "learned there, so the curves stay flat."
            )
        return at

    def _given(self, given: Any) -> np.ndarray | None:
        if given is None:
            return None
        at = self._times(given, "given")
        return at[:, None] if np.ndim(given) else at.reshape(())

    def _at_times(self, curve: Callable[..., Tensor], times: Any, *options: Any) -> Any:
        at = self._times(times)
        return self._read(lambda curves, _: curve(curves, at).float(), *options, columns=len(at))

    def _read(
        self,
        answer: Callable[[Curves, Any], Tensor],
        input: Any,
        batch_size: int = 8224,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
        *,
        per_subject: np.ndarray | None = None,
        columns: int = 1,
    ) -> Any:
        """Join `answer(curves, their rows of per_subject)` over chunks of bounded size."""
        grid, parts, done = self._grid, [], 0
        numpy = wants_numpy(input, numpy)
        budget = CHUNK_VALUES.get(next(self.net.parameters()).device.type, 2**22)
        size = max(1, budget // max(2 * grid.cells, columns))
        with torch.no_grad(), evaluating(self.net.modules() if eval_ else []):
            for batch in self._batches(input, batch_size, num_workers):
                for chunk in split(batch, size):
                    rows = slice(done, done := done + row_count(chunk))
                    logits = self._logits(*chunk)
                    part = answer(Curves(_finite(logits), grid, self._sub), _of(per_subject, rows))
                    parts.append(part.cpu() if numpy or to_cpu else part)
        if per_subject is not None and per_subject.ndim:
            checks.same_length(input=range(done), **{"given or y": per_subject})
        return torch.cat(parts).numpy() if numpy else torch.cat(parts)


class Interpolation(Predictions):
    """A model's predictions, with the net asked afresh on a grid `sub` times finer."""

    def __init__(self, model: Predictions, sub: int) -> None:
        self.model, self._sub = model, checks.count(sub, "sub")
        self.duration_index = self._grid.cuts

    @property
    def net(self) -> Any:
        return self.model.net

    def _batches(self, input: Any, batch_size: int, num_workers: int) -> Iterator[Any]:
        return self.model._batches(input, batch_size, num_workers)

    def _logits(self, *input: Any) -> Tensor:
        return self.net.predict(*input, sub=self._sub)


def wants_numpy(input: Any, numpy: bool | None) -> bool:
    """pycox's rule: tensors in give tensors out, and anything else gives arrays."""
    while isinstance(input, tuple | list) and len(input):
        input = input[0]
    return not torch.is_tensor(input) if numpy is None else numpy


def _of(per_subject: np.ndarray | None, rows: slice) -> np.ndarray | None:
    if per_subject is None or not per_subject.ndim:
        return None if per_subject is None else per_subject.reshape(1)
    if rows.stop > len(per_subject):
        raise ValueError(
            f"Lengths differ: `given` or `y` has {len(per_subject)} rows, and the input has more."
        )
    return per_subject[rows]


def _finite(logits: Tensor) -> Tensor:
    if not logits.sum().isfinite():
        raise FloatingPointError(
            "The net's output is not finite. Check for huge features or diverged weights."
        )
    return logits
