"""The prediction methods that `ISF` and its interpolation share."""

from collections.abc import Callable, Iterator
from functools import partial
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
from .loss import check_causes, log_likelihood
from .modes import evaluating
from .outcomes import as_outcomes, as_subjects, causes_of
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
        cause: int | None = None,
    ) -> Any:
        """The hazard [subjects, times] of one `cause` or of all, per unit of your time."""
        if cause is not None:
            check_causes(checks.count(cause, "cause"), self.net.causes)
        options = batch_size, numpy, eval_, to_cpu, num_workers
        return self._at_times(partial(Curves.hazard, cause=cause), times, input, *options)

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

    def predict_cif(
        self,
        input: Any,
        *,
        times: Any = None,
        given: Any = None,
        batch_size: int = 8224,
        numpy: bool | None = None,
    ) -> Any:
        """Cumulative incidences [causes, times, subjects], laid out as pycox's DeepHit does."""
        at = self._times(times)
        by_subject = self._read(
            lambda curves, given: curves.incidence(at, given).float(),
            *(input, batch_size, numpy),
            per_subject=self._given(given),
            columns=len(at) * self.net.causes,
        )
        return by_subject.swapaxes(0, 1).swapaxes(1, 2)

    def predict_surv_path(
        self, input: Any, starts: Any, subjects: Any = None, *, times: Any = None
    ) -> pd.DataFrame:
        """Survival along covariate paths, with a column per subject.

        Each row of `input` holds from its time in `starts` until its subject's next row, and the
        last for ever. A curve is 1 up to its first start. Without `subjects`, there is one path.
        """
        at, starts = self._times(times), checks.non_negative(starts, "starts")
        subjects, codes = as_subjects(np.zeros(len(starts), int) if subjects is None else subjects)
        checks.same_length(starts=starts, subjects=subjects)
        stops = pd.Series(starts).sort_values().groupby(pd.Series(codes)).shift(-1).sort_index()
        remedy = "Give each of a subject's rows its own start."
        checks.refuse(
            stops.to_numpy() == starts, "Two rows start together", remedy, subject=subjects
        )

        def gained(curves: Curves, spans: np.ndarray) -> Tensor:
            first, last = curves.cumulative_hazard(spans).T[:, :, None]
            return curves.cumulative_hazard(at).clamp(first, last) - first

        spans = np.column_stack([starts, stops.fillna(np.inf)])
        parts = self._read(gained, input, numpy=True, per_subject=spans, columns=len(at))
        total = pd.DataFrame(parts, copy=False).groupby(codes).sum().to_numpy()
        return pd.DataFrame(np.exp(-total.T).astype(np.float32), at, pd.unique(subjects))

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
        """Event times [subjects, n] drawn from the model; inf is a time past the last cut.

        With competing risks the result is `(times, causes)`, and the cause of inf is 0.
        """
        n, (clock, dice) = checks.count(n, "n"), np.random.default_rng(seed).spawn(2)

        def draw(curves: Curves, given: np.ndarray | None) -> Tensor:
            times = curves.invert(clock.exponential(size=(len(curves.rates), n)), given)
            if self.net.causes == 1:
                return times
            causes = curves.cause_at(times.cpu().numpy(), dice.random(times.shape))
            return torch.stack([times, causes], 1)

        out = self._read(draw, input, batch_size, numpy, per_subject=self._given(given), columns=n)
        if self.net.causes == 1:
            return out
        return out[:, 0], out[:, 1].long() if torch.is_tensor(out) else out[:, 1].astype(np.int64)

    def log_likelihood(
        self, input: Any, y: Any, *, batch_size: int = 8224, numpy: bool | None = None
    ) -> Any:
        """Each subject's log-likelihood; an exact time counts by its density per unit of time."""
        y, grid = as_outcomes(y), self._grid
        check_causes(causes_of(y).max(initial=0), self.net.causes)
        if self.net.causes > 1 and not hasattr(y, "cause"):
            raise ValueError("This model has several causes. Give `y` from `competing_risks`.")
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
            checks.same_length(input=range(done), **{"given, starts or y": per_subject})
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
            f"Lengths differ: `given`, `starts` or `y` has {len(per_subject)} rows, "
            "and the input has more."
        )
    return per_subject[rows]


def _finite(logits: Tensor) -> Tensor:
    if not logits.sum().isfinite():
        raise FloatingPointError(
            "The net's output is not finite. Check for huge features or diverged weights."
        )
    return logits
