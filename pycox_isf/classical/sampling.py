"""The likelihood that the classical models share, its sampler, and checks on the draws."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from arviz_stats.base import array_stats
from numpyro.distributions import Normal
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy.special import logsumexp

from .._utils.validation import warn
from .baselines import TINY, Array, Baseline

PRIOR_DEVIATION = 2.5
WARM_UP = 500
TARGET_ACCEPTANCE = 0.9
TAILS = 0.05, 0.95
MAX_PARETO_K = 0.7


class Data(NamedTuple):
    x: Array
    bounds: Array  # [3, rows]: entry, lower and upper.
    happened: Array
    edges: Array
    crude_log_rate: float


@partial(jax.jit, static_argnames=("baseline", "draws", "chains"))
def sample_posterior(
    baseline: Baseline, data: Data, draws: int, chains: int, seed: int
) -> tuple[dict[str, Array], Array]:
    """Each site's draws [chains, draws, ...], and which steps diverged."""
    kernel = NUTS(
        partial(_model, baseline),
        target_accept_prob=TARGET_ACCEPTANCE,
        init_strategy=init_to_median,
    )

    def chain(key: Array) -> tuple[dict[str, Array], Array]:
        mcmc = MCMC(kernel, num_warmup=WARM_UP, num_samples=draws, progress_bar=False)
        mcmc.run(key, data)
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    return jax.lax.map(chain, jax.random.split(jax.random.PRNGKey(seed), chains))


def convergence(posterior: dict[str, np.ndarray]) -> pd.DataFrame:
    """R-hat and the effective sample sizes of each parameter that varies."""
    series: dict[str, np.ndarray] = {}
    for name in "beta", "level", "shape":
        draws = posterior[name]
        if draws.ndim > 2:
            series |= {f"{name}[{j}]": draws[..., j] for j in range(draws.shape[-1])}
        elif np.ptp(draws):
            series[name] = draws
    stacked = np.array(list(series.values()))
    table = {
        "r_hat": array_stats.rhat(stacked),
        "ess_bulk": array_stats.ess(stacked, method="bulk"),
        "ess_tail": array_stats.ess(stacked, method="tail", prob=TAILS),
    }
    return pd.DataFrame(table, list(series))


def leave_one_out(terms: np.ndarray, coefficients: np.ndarray) -> pd.Series:
    """Pareto-smoothed importance sampling; both arrays end in [chains, draws]."""
    subjects, chains, draws = terms.shape
    efficiency = array_stats.ess(coefficients, method="mean").mean() / (chains * draws)
    terms = terms.reshape(subjects, -1)
    log_weights, pareto_k = array_stats.psislw(terms, r_eff=efficiency)
    left_out = logsumexp(log_weights + terms, axis=1)
    fitted = logsumexp(terms, axis=1) - np.log(chains * draws)
    if unreliable := (pareto_k > MAX_PARETO_K).sum():
        warn(f"{unreliable} subjects weigh too much to be left out by reweighting; see `pareto_k`.")
    return pd.Series(
        {
            "elpd_loo": left_out.sum(),
            "se": np.sqrt(subjects * left_out.var()),
            "p_loo": (fitted - left_out).sum(),
            "loo_i": left_out,
            "pareto_k": pareto_k,
        }
    )


def _model(baseline: Baseline, data: Data) -> None:
    columns = data.x.shape[1]
    beta = numpyro.sample("beta", Normal(0, PRIOR_DEVIATION).expand([columns]).to_event(1))
    log_risk = numpyro.sample("level", Normal(data.crude_log_rate, PRIOR_DEVIATION)) + data.x @ beta
    shape = baseline.sample_shape(data.edges)
    (_, log_hazard, _), totals = baseline.evaluate(jnp, shape, data.edges, data.bounds)
    to_entry, to_lower, to_upper = jnp.exp(log_risk) * totals
    _, lower, upper = data.bounds
    in_interval = jnp.log(-jnp.expm1(-jnp.maximum(to_upper - to_lower, TINY)))
    event = jnp.where(lower == upper, log_risk + log_hazard, in_interval)
    terms = numpyro.deterministic("terms", to_entry - to_lower + jnp.where(data.happened, event, 0))
    numpyro.factor("likelihood", terms.sum())
