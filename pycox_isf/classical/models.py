"""The classical models, and the answers that they give."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.types import Seed, Table, Vector
from ..data.frames import as_table
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.tensors import as_matrix
from ..evaluation.bands import Draw
from ..evaluation.curve_frames import as_subject_labels
from .baselines import Baseline, PowerLaw, Steps
from .sampling import Data, convergence, leave_one_out, sample_posterior

CURVE_DRAWS = 400  # Enough for a mean curve or a band.
DEFAULT_TIMES = 200
SAMPLED_TIMES = 2000
MAX_R_HAT = 1.05
MAX_DIVERGING = 0.01


class _ProportionalHazards:
    """A subclass supplies the baseline."""

    _baseline: Baseline

    def __init__(self, *, draws: int = 1000, chains: int = 4, seed: int = 0) -> None:
        self.draws = validation.count(draws, "draws")
        self.chains = validation.count(chains, "chains")
        self.seed = seed

    def fit(self, X: Table, y: OutcomesLike) -> Self:
        """Draw from the posterior.

        Arguments:
            X: numeric columns.
            y: any outcomes of a single risk.

        Returns:
            This model, with its draws in `posterior` and their checks in `convergence`.
        """
        validation.same_order(X, y)
        table, outcomes = as_table(X), Outcomes.read(y)
        validation.same_length(X=table, y=outcomes)
        rows, outcomes = outcomes.one_by_one()
        data = self._prepare(table.iloc[rows], outcomes)
        samples, diverging = sample_posterior(
            self._baseline, data, self.draws, self.chains, self.seed
        )
        posterior = {name: np.asarray(draws, float) for name, draws in samples.items()}
        _, lower, upper = data.bounds
        densities = (lower == upper) & data.happened  # Those are per unit of the inner clock.
        self._terms = (posterior.pop("terms") - np.log(self.unit) * densities).astype(np.float32)
        self.posterior = {name: np.concatenate(chains) for name, chains in posterior.items()}
        self.convergence = convergence(posterior)
        worst = self.convergence.r_hat.max()
        if worst > MAX_R_HAT or np.mean(diverging) > MAX_DIVERGING:
            validation.warn(
                f"Sampling is doubtful: R-hat reaches {worst:.2f}, and "
                f"{np.sum(diverging)} steps diverged. Raise `draws`, or simplify the model."
            )
        return self

    @property
    def coefficient_draws(self) -> pd.DataFrame:
        """Posterior draws of the log hazard ratios, per unit of each column; NaN if constant."""
        scale = np.where(self._varies, self.spread, np.nan)
        return pd.DataFrame(self.posterior["beta"] / scale, columns=self.names)

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """The log hazard ratios.

        Arguments:
            level: the central interval's probability.

        Returns:
            A row per column: the posterior mean `estimate`, `low`, `high` and `sd`.
        """
        draws = self.coefficient_draws
        low, high = (draws.quantile(q) for q in validation.central_interval(level))
        return pd.DataFrame({"estimate": draws.mean(), "low": low, "high": high, "sd": draws.std()})

    def baseline_draws(self, times: Vector) -> np.ndarray:
        """Posterior draws of the hazard of a subject with mean covariates.

        Arguments:
            times: when to evaluate.

        Returns:
            [draws, times].
        """
        times = validation.non_negative(times, "times")
        logs, _ = zip(*(self._at(shape, times) for shape in self.posterior["shape"]), strict=True)
        return np.exp(self.posterior["level"][:, None] + logs) / self.unit

    def loo(self) -> pd.Series:
        """The log-likelihood of left-out subjects, by ArviZ's Pareto-smoothed importance sampling.

        Returns:
            `elpd_loo`, its `se` and `p_loo`; and for each subject `loo_i` and `pareto_k`.
        """
        by_row = pd.DataFrame(np.concatenate(self._terms).T)
        by_subject = by_row.groupby(self._subjects).sum().to_numpy(float)
        shape = -1, self.chains, self.draws
        return leave_one_out(by_subject.reshape(shape), self.posterior["beta"].T.reshape(shape))

    def predict_surv_df(self, X: Table, times: Vector | None = None) -> pd.DataFrame:
        """The posterior mean survival.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; by default over the whole follow-up.

        Returns:
            A row per time and a column per subject.
        """
        times = self._times(times)
        surv = sum(weight * surv for weight, surv in self.predict_surv_draws(X, times))
        return pd.DataFrame(
            np.transpose(surv).clip(max=1),
            times,
            as_subject_labels(as_table(X).index) if isinstance(X, pd.DataFrame) else None,
        )

    def predict_surv_draws(self, X: Table, times: Vector | None = None) -> Iterator[Draw]:
        """The curves of evenly spaced posterior draws.

        Arguments:
            X: a table with the columns seen in `fit`.
            times: when to evaluate; by default over the whole follow-up.

        Returns:
            Each draw's weight and survival [subjects, times], one at a time.
        """
        for risk, totals in self._hazards(X, self._times(times), CURVE_DRAWS):
            yield 1 / CURVE_DRAWS, np.exp(-risk[:, None] * totals)

    def sample(self, X: Table, n: int = 1, *, seed: Seed = None) -> np.ndarray:
        """Event times drawn from the model; inf is a time past the data.

        Arguments:
            X: a table with the columns seen in `fit`.
            n: the times for each subject, each from another posterior draw.
            seed: decides the times.

        Returns:
            [subjects, n].
        """
        rng = np.random.default_rng(seed)
        times = self.end * np.linspace(0, 1, SAMPLED_TIMES) ** 3
        columns = [
            np.interp(rng.exponential(1 / risk), totals, times, right=np.inf)
            for risk, totals in self._hazards(X, times, validation.count(n, "n"))
        ]
        return np.column_stack(columns)

    def _prepare(self, table: pd.DataFrame, y: Outcomes) -> Data:
        """Learn the scales of the columns and of time, and put the data on them."""
        y.refuse_competing("Fit one cause at a time, with the others as censoring.")
        event_times = y.typical_times[y.happened]
        if not event_times.any():
            raise ValueError("There are no events after time 0. Check how `events` is coded.")
        x = as_matrix(table)
        self.names = list(table.columns)
        self.centre = x.mean(0)
        self._varies = np.ptp(x, axis=0) > 0
        self.spread = np.where(self._varies, x.std(0), 1)
        self.unit = np.median(event_times[event_times > 0])
        self.end = y.last_seen.max()
        self.edges = self._baseline.edges(event_times / self.unit)
        self._subjects = y.subject_codes
        bounds = np.array([y.entry, y.lower, y.last_seen]) / self.unit
        # An event at time 0 has no Weibull density, so it counts as before the first time seen.
        bounds[-1, y.upper == 0] = bounds[bounds > 0].min()
        crude = np.log(y.happened.sum() * self.unit / (y.typical_times - y.entry).sum())
        return Data(self._scaled(table), bounds, y.happened, self.edges, crude)

    def _scaled(self, X: Table) -> np.ndarray:
        return (as_matrix(as_table(X, self.names)) - self.centre) / self.spread

    def _hazards(
        self, X: Table, times: np.ndarray, n: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For `n` posterior draws, the subjects' relative risks and the cumulative baseline."""
        x = self._scaled(X)
        beta, level, shape = (self.posterior[name] for name in ("beta", "level", "shape"))
        for draw in np.arange(n) * self.chains * self.draws // n:
            _, totals = self._at(shape[draw], times)
            yield np.exp(level[draw] + x @ beta[draw]), totals

    def _times(self, times: Vector | None) -> np.ndarray:
        default = self.end * np.linspace(0, 1, DEFAULT_TIMES) ** 2
        return validation.non_negative(default if times is None else times, "times")

    def _at(self, shape: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_hazard, totals = self._baseline.evaluate(np, shape, self.edges, times / self.unit)
        return np.asarray(log_hazard), np.asarray(totals)


class WeibullPH(_ProportionalHazards):
    """`H0(t)` is proportional to `t ^ shape`; the draws are in `posterior["shape"]`.

    Arguments:
        draws: from each chain.
        chains: independent runs of the sampler.
        seed: decides the draws.
    """

    _baseline = PowerLaw(constant=False)


class ExponentialPH(_ProportionalHazards):
    """A constant baseline hazard.

    Arguments:
        draws, chains, seed: as for `WeibullPH`.
    """

    _baseline = PowerLaw(constant=True)


class PiecewisePH(_ProportionalHazards):
    """A baseline that is constant on spans with equal numbers of events.

    Arguments:
        baseline: "unstructured" for independent log levels, or "random_walk" for steps of a
            learned size.
        pieces: the number of spans.
        draws, chains, seed: as for `WeibullPH`.
    """

    def __init__(
        self,
        baseline: str = "unstructured",
        pieces: int = 10,
        *,
        draws: int = 1000,
        chains: int = 4,
        seed: int = 0,
    ) -> None:
        super().__init__(draws=draws, chains=chains, seed=seed)
        validation.choice(baseline, "baseline", ("unstructured", "random_walk"))
        self.pieces = validation.count(pieces, "pieces", least=2)
        self._baseline = Steps(self.pieces, random_walk=baseline == "random_walk")
