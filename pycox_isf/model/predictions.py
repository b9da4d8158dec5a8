"""The predictions that `ISF`, its interpolation and `ISFEstimator` share.

Curves over time are private here, since pycox and scikit-learn order their arguments differently.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._utils import validation
from .._utils.types import Inputs, Seed, Values, Vector
from ..data.outcomes import Outcomes, OutcomesLike, read_subjects
from ..hazard.curves import Curves, levels_of, warn_if_far
from ..hazard.target import Target, check_causes
from ..net.export import SurvivalModule
from .inference import BATCH_SIZE, Inference, RunOptions

STRAY_DRAWS = 0.1  # Any distribution puts some share of its draws far out.


class Predictions(Inference):
    """With competing risks, survival, quantiles, means and risks concern the first event."""

    def predict_quantile(
        self,
        X: Inputs,
        q: Vector = 0.5,
        *,
        given: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
    ) -> Values:
        """The time by which the event has probability `q`.

        Arguments:
            X: the subjects' features, in a form that `fit` takes.
            q: one probability or several.
            given: a time survived so far, shared or one per subject.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.

        Returns:
            [subjects] for one `q`, and [subjects, len(q)] for several.
        """
        levels = levels_of(q)
        known = self._own_times(given, X, "given")
        times = self._ask(
            lambda curves, rows: curves.invert(levels, known[rows]),
            X,
            RunOptions(batch_size=batch_size, numpy=numpy),
            answers=len(levels),
            lengths=known.lengths,
        )
        warn_if_far(self._grid, times, "quantiles")
        return times if np.ndim(q) else times[:, 0]

    def predict_rmst(
        self,
        X: Inputs,
        horizon: Vector,
        *,
        given: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
    ) -> Values:
        """The restricted mean survival time: the area under the curve from 0 to `horizon`.

        Arguments:
            X: the subjects' features, in a form that `fit` takes.
            horizon: where the area ends (from 0, not from `given`), shared or one per subject.
            given: a time survived so far, shared or one per subject.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.

        Returns:
            [subjects].
        """
        known = self._own_times(given, X, "given")
        ends = self._own_times(horizon, X, "horizon")
        return self._ask(
            lambda curves, rows: curves.restricted_mean(np.asarray(ends[rows]), known[rows]),
            X,
            RunOptions(batch_size=batch_size, numpy=numpy),
            lengths=known.lengths | ends.lengths,
            reads=[ends.times, known.times],
        )

    def predict_risk(
        self,
        X: Inputs,
        horizon: Vector | None = None,
        *,
        given: Vector | None = None,
        cause: int | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
    ) -> Values:
        """The probability of the event by a horizon.

        Arguments:
            X: the subjects' features, in a form that `fit` takes.
            horizon: a time on the clock of training (not from `given`), shared or one per subject.
                Without one, this is a score for ranking: the mean over the grid's cuts, which by
                default follow the events.
            given: a time survived so far, shared or one per subject.
            cause: one of the competing causes; by default any.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.

        Returns:
            [subjects], in [0, 1]; higher is worse.
        """
        self._check_cause(cause)
        known = self._own_times(given, X, "given")
        ends = self._own_times(horizon, X, "horizon")

        def risk(curves: Curves, rows: slice) -> Tensor:
            at = ends[rows]
            at = self.net.grid.cuts[1:] if at is None else at
            if cause is None:
                return -torch.expm1(-curves.cumulative_hazard(at, known[rows])).mean(1)
            return curves.incidence(at, known[rows])[:, cause - 1].mean(1)

        run = RunOptions(batch_size=batch_size, numpy=numpy)
        reads = [] if horizon is None else [ends.times, known.times]
        return self._ask(risk, X, run, lengths=known.lengths | ends.lengths, reads=reads)

    def predict_surv_path(
        self,
        X: Inputs,
        starts: Vector,
        subjects: Vector | None = None,
        *,
        times: Vector | None = None,
    ) -> pd.DataFrame:
        """Survival along covariate paths. A curve is 1 up to its first start.

        Arguments:
            X: rows of features. Each holds until its subject's next row, and the last for ever.
            starts: when each row begins to hold.
            subjects: whose row it is; by default there is one path.
            times: when to evaluate; `prediction_times` by default.

        Returns:
            A row per time and a column per subject.
        """
        validation.same_order(X, starts, subjects)
        at = self._times(times)
        starts = validation.non_negative(starts, "starts")
        ids, codes = read_subjects(np.zeros(len(starts), int) if subjects is None else subjects)
        validation.same_length(starts=starts, subjects=ids)
        by_subject = pd.Series(starts).sort_values().groupby(pd.Series(codes))
        stops = by_subject.shift(-1).sort_index().fillna(np.inf).to_numpy()
        remedy = "Give each of a subject's rows its own start."
        validation.refuse(stops == starts, "Two rows start together", remedy, subject=ids)

        def hazard_gained(curves: Curves, rows: slice) -> Tensor:
            first = curves.cumulative_hazard(starts[rows, None])
            last = curves.cumulative_hazard(stops[rows, None])
            return (curves.cumulative_hazard(at).clamp(first, last) - first).float()

        run = RunOptions(numpy=True)
        gains = self._ask(hazard_gained, X, run, answers=len(at), lengths={"starts": len(starts)})
        total = torch.zeros(codes.max() + 1, len(at), dtype=torch.float32, device="cpu")
        total.index_add_(0, torch.from_numpy(codes), torch.as_tensor(gains, device="cpu"))
        surv = total.neg_().exp_().numpy()
        return pd.DataFrame(surv.T, at, pd.unique(ids), copy=False)

    def sample(
        self,
        X: Inputs,
        n: int = 1,
        *,
        seed: Seed = None,
        given: Vector | None = None,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
    ) -> Values | tuple[Values, Values]:
        """Event times drawn from the model.

        Arguments:
            X: the subjects' features, in a form that `fit` takes.
            n: the draws for each subject.
            seed: decides the draws.
            given: a time survived so far, shared or one per subject.
            batch_size: the rows read at once.
            numpy: True for arrays and False for tensors; by default as the input is.

        Returns:
            Times [subjects, n]. With competing risks, `(times, causes)`.
        """
        n = validation.count(n, "n")
        clock, dice = np.random.default_rng(seed).spawn(2)
        known = self._own_times(given, X, "given")
        competing = self.net.causes > 1

        def draw(curves: Curves, rows: slice) -> Tensor:
            times = curves.invert(clock.exponential(size=(len(curves), n)), known[rows])
            if not competing:
                return times
            causes = curves.cause_at(times.cpu().numpy(), dice.random(times.shape))
            return torch.stack([times, causes], 1)

        run = RunOptions(batch_size=batch_size, numpy=numpy)
        drawn = self._ask(draw, X, run, answers=n * self.net.causes, lengths=known.lengths)
        warn_if_far(self._grid, drawn[:, 0] if competing else drawn, "drawn times", STRAY_DRAWS)
        if not competing:
            return drawn
        times, causes = drawn.swapaxes(0, 1)
        return times, causes.long() if isinstance(causes, Tensor) else causes.astype(np.int64)

    def log_likelihood(
        self, X: Inputs, y: OutcomesLike, *, batch_size: int = BATCH_SIZE, numpy: bool | None = None
    ) -> Values:
        """How likely each outcome is. An exact time counts by its density per unit of time.

        Arguments:
            X: the rows' features, in a form that `fit` takes.
            y: their outcomes, of any kind.
            batch_size: the rows read at once.
            numpy: True for an array and False for a tensor; by default as the input is.

        Returns:
            The log-likelihood of each row.
        """
        validation.same_order(X, y)
        outcomes = Outcomes.read(y)
        check_causes(outcomes.events.max(initial=0), self.net.causes)
        if self.net.causes > 1 and outcomes.cause is None:
            raise ValueError("This model has several causes. Give `y` from `competing_risks`.")
        warn_if_far(self._grid, outcomes.last_seen, "outcomes")
        target = Target.locate(outcomes, self._grid)
        return self._ask(
            lambda curves, rows: curves.log_likelihood(target[rows]),
            X,
            RunOptions(batch_size=batch_size, numpy=numpy),
            lengths={"y": len(outcomes)},
        )

    def survival_module(self, times: Vector | None = None) -> SurvivalModule:
        """The model as a differentiable torch module, which shares its weights.

        Arguments:
            times: when to evaluate; `prediction_times` by default.

        Returns:
            A module from tensors to survival [subjects, times]. An estimator's takes
            `columns_.transform(X)`.
        """
        return SurvivalModule(self.net, self._times(times))

    def risk_function(
        self, horizon: float, cause: int | None = None
    ) -> Callable[[Inputs], np.ndarray]:
        """The model as a plain function, as SHAP takes it.

        Arguments:
            horizon: the time by which the event counts.
            cause: one of the competing causes; by default any.

        Returns:
            A function from rows to their probability of the event by `horizon`.
        """
        self._check_cause(cause)
        return lambda X: np.asarray(self.predict_risk(X, float(horizon), cause=cause, numpy=True))

    def _survival(
        self, input: Inputs, times: Vector | None, given: Vector | None, run: RunOptions
    ) -> Values:
        return self._over_time(Curves.survival, input, times, run, given)

    def _survival_frame(self, surv: Values, times: Vector | None) -> pd.DataFrame:
        index = self.prediction_times if times is None else validation.numbers(times, "times")
        return pd.DataFrame(surv.T, index, copy=False)

    def _incidence(
        self, input: Inputs, times: Vector | None, given: Vector | None, run: RunOptions
    ) -> Values:
        by_subject = self._over_time(Curves.incidence, input, times, run, given, self.net.causes)
        return by_subject.swapaxes(0, 1).swapaxes(1, 2)

    def _hazard(
        self, input: Inputs, times: Vector | None, cause: int | None, run: RunOptions
    ) -> Values:
        self._check_cause(cause)
        return self._over_time(lambda curves, at: curves.hazard(at, cause), input, times, run)

    def _check_cause(self, cause: int | None) -> None:
        if cause is not None and validation.count(cause, "cause") > self.net.causes:
            raise ValueError(f"There is no cause {cause}: the model knows {self.net.causes}.")

    def _cumulative_hazard(self, input: Inputs, times: Vector | None, run: RunOptions) -> Values:
        return self._over_time(Curves.cumulative_hazard, input, times, run)

    def _density(self, input: Inputs, times: Vector | None, run: RunOptions) -> Values:
        return self._over_time(Curves.density, input, times, run)

    def _pmf(self, input: Inputs, run: RunOptions) -> Values:
        return self._ask(lambda curves, _: curves.pmf().float(), input, run)

    def _over_time(
        self,
        curve: Callable[..., Tensor],
        input: Inputs,
        times: Vector | None,
        run: RunOptions,
        given: Vector | None = None,
        per_time: int = 1,
    ) -> Values:
        """`curve` is a method of `Curves`, and gets `given` only if there is one."""
        at = self._times(times)
        known = self._own_times(given, input, "given")

        def question(curves: Curves, rows: slice) -> Tensor:
            return (curve(curves, at) if given is None else curve(curves, at, known[rows])).float()

        answers = len(at) * per_time
        reads = [at, known.times]
        return self._ask(question, input, run, answers=answers, lengths=known.lengths, reads=reads)
