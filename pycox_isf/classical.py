"""Bayesian proportional-hazards models, as yardsticks. NumPyro samples, and ArviZ checks.

The hazard is `h0(t) exp(x . beta)`. Columns are standardised and time is measured in typical event
times inside, so that the weak priors suit any units; results are on the user's scales.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from . import checks
from .columns import as_table
from .inputs import as_tree
from .outcomes import as_outcomes, last_seen, refuse_competing, subject_codes, typical_times

try:
    import arviz
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro.distributions import HalfNormal, Normal, ZeroSumNormal
    from numpyro.infer import MCMC, NUTS, init_to_median
except ModuleNotFoundError as error:
    raise ImportError(
        'pycox_isf.classical needs the bayes extra. In the repository, run: pip install ".[bayes]"'
    ) from error

CURVE_DRAWS = 400  # Enough for a mean curve or a band.


class _ProportionalHazards:
    """The one likelihood, sampler and set of answers. A subclass supplies the baseline."""

    _prior: Any  # Samples the baseline's shape, apart from its level, as a site named "shape".

    def __init__(self, *, draws: int = 1000, chains: int = 4, seed: int = 0) -> None:
        self.draws, self.chains = checks.count(draws, "draws"), checks.count(chains, "chains")
        self.seed = seed

    @staticmethod
    def _baseline(xp: Any, shape: Any, edges: Any, times: Any) -> tuple[Any, Any]:
        """The log hazard and cumulative hazard at `times`, in numpy or jax."""
        raise NotImplementedError

    def _edges(self, times: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def fit(self, X: Any, y: Any) -> Self:
        """Draw from the posterior, given numeric columns and outcomes of a single risk."""
        table, y = as_table(X), as_outcomes(y)
        checks.same_length(X=table, y=y)
        remedy = "Fit one cause at a time, with the others as censoring."
        refuse_competing(y, remedy)
        happened, times = np.isfinite(y.upper), typical_times(y)
        if not times[happened].any():
            raise ValueError("There are no events after time 0. Check how `events` is coded.")
        x = np.asarray(as_tree(table)[0], float)
        self.names, self.centre = list(table.columns), x.mean(0)
        self._varies = np.ptp(x, axis=0) > 0
        self.spread = np.where(self._varies, x.std(0), 1)
        self.unit, self.end = np.median(times[happened & (times > 0)]), last_seen(y).max()
        self.edges, self._subjects = self._edges(times[happened] / self.unit), subject_codes(y)
        bounds = np.array([y.entry, y.lower, last_seen(y)]) / self.unit
        # An event at time 0 has no Weibull density, so it counts as before the first time seen.
        bounds[2, happened & (y.upper == 0)] = bounds[bounds > 0].min()
        crude = np.log(happened.sum() * self.unit / (times - y.entry).sum())
        data = self._scaled(table), bounds, happened, self.edges, crude
        samples, diverging = _sample(
            self._prior, self._baseline, self.draws, self.chains, self.seed, data
        )
        posterior = {name: np.asarray(draws, float) for name, draws in samples.items()}
        self._terms = posterior.pop("terms").astype(np.float32)
        self._terms -= np.float32(np.log(self.unit)) * (bounds[1] == bounds[2]) * happened
        self.posterior = {k: v.reshape(-1, *v.shape[2:]) for k, v in posterior.items()}
        table = arviz.summary(_varying(posterior), kind="diagnostics", round_to="none")
        self.convergence = table[["r_hat", "ess_bulk", "ess_tail"]]
        if table.r_hat.max() > 1.05 or np.mean(diverging) > 0.01:
            checks.warn(
                f"Sampling is doubtful: R-hat reaches {table.r_hat.max():.2f}, and "
                f"{np.sum(diverging)} steps diverged. Raise `draws`, or simplify the model."
            )
        return self

    @property
    def coefficient_draws(self) -> pd.DataFrame:
        """Posterior draws of the log hazard ratios, per unit of each column; NaN if constant."""
        scale = np.where(self._varies, self.spread, np.nan)
        return pd.DataFrame(self.posterior["beta"] / scale, columns=self.names)

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """Each log hazard ratio's posterior mean, central interval and deviation."""
        draws, tail = self.coefficient_draws, (1 - checks.probability(level, "level")) / 2
        low, high = draws.quantile(tail), draws.quantile(1 - tail)
        return pd.DataFrame({"estimate": draws.mean(), "low": low, "high": high, "sd": draws.std()})

    def baseline_draws(self, times: Any) -> np.ndarray:
        """Posterior draws [draws, times] of the hazard of a subject with mean covariates."""
        levels, shapes = self.posterior["level"], self.posterior["shape"]
        times = checks.non_negative(times, "times")
        logs = [self._at(shape, times)[0] for shape in shapes]
        return np.exp(levels[:, None] + logs) / self.unit

    def loo(self) -> Any:
        """ArviZ's PSIS estimate of the log-likelihood of left-out subjects."""
        by_row = pd.DataFrame(self._terms.reshape(-1, len(self._subjects)).T)
        terms = by_row.groupby(self._subjects).sum().to_numpy(float).T
        shape = self.chains, self.draws, -1
        data = arviz.from_dict(
            {"beta": self.posterior["beta"].reshape(shape)},
            log_likelihood={"y": terms.reshape(shape)},
        )
        return arviz.loo(data, pointwise=True)

    def predict_surv_df(self, X: Any, times: Any = None) -> pd.DataFrame:
        """The posterior mean survival, with a row per time and a column per subject."""
        times = self._times(times)
        surv = sum(weight * surv for weight, surv in self.predict_surv_draws(X, times))
        return pd.DataFrame(np.transpose(surv).clip(max=1), times, as_table(X).index)

    def predict_surv_draws(self, X: Any, times: Any = None) -> Iterator[tuple[float, np.ndarray]]:
        """Yield `(weight, survival [subjects, times])` for evenly spaced posterior draws."""
        times = self._times(times)
        for risk, shape in self._risks(X, CURVE_DRAWS):
            yield 1 / CURVE_DRAWS, np.exp(-risk[:, None] * self._at(shape, times)[1])

    def sample(self, X: Any, n: int = 1, *, seed: Any = None) -> np.ndarray:
        """Event times [subjects, n], each column from one posterior draw; inf is past the data."""
        rng, times = np.random.default_rng(seed), self.end * np.linspace(0, 1, 2000) ** 3
        columns = [
            np.interp(rng.exponential(1 / risk), self._at(shape, times)[1], times, right=np.inf)
            for risk, shape in self._risks(X, checks.count(n, "n"))
        ]
        return np.column_stack(columns)

    def _scaled(self, X: Any) -> np.ndarray:
        return (np.asarray(as_tree(as_table(X, self.names))[0], float) - self.centre) / self.spread

    def _risks(self, X: Any, n: int) -> Iterator[tuple[np.ndarray, Any]]:
        x = self._scaled(X)
        beta, level, shape = (self.posterior[name] for name in ("beta", "level", "shape"))
        for draw in np.arange(n) * self.chains * self.draws // n:
            yield np.exp(level[draw] + x @ beta[draw]), shape[draw]

    def _times(self, times: Any) -> np.ndarray:
        default = self.end * np.linspace(0, 1, 200) ** 2
        return checks.non_negative(default if times is None else times, "times")

    def _at(self, shape: Any, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._baseline(np, shape, self.edges, times / self.unit)


class WeibullPH(_ProportionalHazards):
    """`H0(t)` is proportional to `t ^ shape`; the draws are in `posterior["shape"]`."""

    @staticmethod
    def _prior(edges: Any) -> Any:
        return numpyro.deterministic("shape", jnp.exp(numpyro.sample("log_shape", Normal(0, 1))))

    @staticmethod
    def _baseline(xp: Any, shape: Any, edges: Any, times: Any) -> tuple[Any, Any]:
        logs = xp.log(xp.maximum(times, 1e-30))
        return xp.log(shape) + (shape - 1) * logs, xp.exp(shape * logs) * (times > 0)


class ExponentialPH(WeibullPH):
    """A constant baseline hazard."""

    @staticmethod
    def _prior(edges: Any) -> Any:
        return numpyro.deterministic("shape", jnp.ones(()))


class PiecewisePH(_ProportionalHazards):
    """A baseline that is constant on `pieces` spans with equal numbers of events.

    The log levels are independent, or with `baseline="random_walk"` steps of a learned size.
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
        checks.choice(baseline, "baseline", ("unstructured", "random_walk"))
        self.pieces = checks.count(pieces, "pieces", least=2)
        self._prior = _random_walk if baseline == "random_walk" else _unstructured

    def _edges(self, times: np.ndarray) -> np.ndarray:
        inner = np.quantile(times, np.arange(1, self.pieces) / self.pieces)
        return np.unique(np.r_[0, inner[inner < times.max()]])

    @staticmethod
    def _baseline(xp: Any, shape: Any, edges: Any, times: Any) -> tuple[Any, Any]:
        piece = xp.maximum((times[..., None] > edges).sum(-1) - 1, 0)
        exposure = xp.clip(times[..., None] - edges, 0, xp.diff(edges, append=xp.inf))
        return shape[piece], exposure @ xp.exp(shape)


def _unstructured(edges: Any) -> Any:
    # The departures sum to zero, or they would trade off against the overall level.
    return numpyro.sample("shape", ZeroSumNormal(2.0, edges.shape))


def _random_walk(edges: Any) -> Any:
    steps = numpyro.sample("steps", Normal(0, 1).expand([len(edges)]).to_event(1))
    walk = numpyro.sample("step_size", HalfNormal(0.5)) * steps.cumsum()
    return numpyro.deterministic("shape", walk - walk.mean())


def _model(
    prior: Any, baseline: Any, x: Any, bounds: Any, happened: Any, edges: Any, crude: Any
) -> None:
    beta = numpyro.sample("beta", Normal(0, 2.5).expand([x.shape[1]]).to_event(1))
    log_risk = numpyro.sample("level", Normal(crude, 2.5)) + x @ beta
    log_hazard, total = baseline(jnp, prior(edges), edges, bounds)
    entry, lower, upper = jnp.exp(log_risk) * total
    spanned = jnp.log(-jnp.expm1(-jnp.maximum(upper - lower, 1e-30)))
    event = jnp.where(bounds[1] == bounds[2], log_risk + log_hazard[1], spanned)
    terms = numpyro.deterministic("terms", entry - lower + jnp.where(happened, event, 0))
    numpyro.factor("likelihood", terms.sum())


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _sample(prior: Any, baseline: Any, draws: int, chains: int, seed: int, data: Any) -> Any:
    """Compiled once for each kind of model and size of data."""
    kernel = NUTS(
        partial(_model, prior, baseline), target_accept_prob=0.9, init_strategy=init_to_median
    )

    def chain(key: Any) -> Any:
        mcmc = MCMC(kernel, num_warmup=500, num_samples=draws, progress_bar=False)
        mcmc.run(key, *data)
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    return jax.lax.map(chain, jax.random.split(jax.random.PRNGKey(seed), chains))


def _varying(posterior: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: posterior[name] for name in ("beta", "level", "shape") if np.ptp(posterior[name])}
