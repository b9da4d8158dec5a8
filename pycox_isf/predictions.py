"""The prediction methods that `ISF`, its interpolation and `ISFEstimator` share."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from . import checks
from .curves import Curves
from .labels import locate
from .loss import check_causes, log_likelihood
from .outcomes import as_outcomes, as_subjects, causes_of
from .reading import Reader
from .survival_module import SurvivalModule


class Predictions(Reader):
    """Methods take arrays, frames, tensors, tuples or a loader of inputs, and pycox's arguments.

    `times` are any times, `prediction_times` by default. `given` is a time, or one per subject,
    up to which survival is known; answers stay on the original time scale.
    """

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
            return (curves.cumulative_hazard(at).clamp(first, last) - first).float()

        spans = np.column_stack([starts, stops.fillna(np.inf)])
        parts = self._read(
            gained, input, numpy=False, to_cpu=True, per_subject=spans, columns=len(at)
        )
        total = parts.new_zeros(codes.max() + 1, len(at)).index_add_(0, torch.tensor(codes), parts)
        return pd.DataFrame(total.neg_().exp_().numpy().T, at, pd.unique(subjects), copy=False)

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
