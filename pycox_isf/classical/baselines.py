"""The shapes of baseline hazard, apart from their level."""

from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import HalfNormal, Normal, ZeroSumNormal

type Array = np.ndarray | jax.Array

TINY = 1e-30
LEVELS_DEVIATION = 2.0
STEP_SIZE_SCALE = 0.5


class Baseline(Protocol):
    """Hashable, so that jax compiles the sampler once for each."""

    def edges(self, event_times: np.ndarray) -> np.ndarray:
        """Where the baseline's pieces begin."""

    def sample_shape(self, edges: Array) -> Array:
        """Draw the shape from its prior, as a site named "shape"."""

    def evaluate(
        self, xp: ModuleType, shape: Array, edges: Array, times: Array
    ) -> tuple[Array, Array]:
        """The log hazard and the cumulative hazard at `times`, in numpy or jax."""


@dataclass(frozen=True)
class PowerLaw:
    constant: bool

    def edges(self, event_times: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def sample_shape(self, edges: Array) -> Array:
        log_shape = jnp.zeros(()) if self.constant else numpyro.sample("log_shape", Normal(0, 1))
        return numpyro.deterministic("shape", jnp.exp(log_shape))

    def evaluate(
        self, xp: ModuleType, shape: Array, edges: Array, times: Array
    ) -> tuple[Array, Array]:
        logs = xp.log(xp.maximum(times, TINY))
        return xp.log(shape) + (shape - 1) * logs, xp.exp(shape * logs) * (times > 0)


@dataclass(frozen=True)
class Steps:
    pieces: int
    random_walk: bool

    def edges(self, event_times: np.ndarray) -> np.ndarray:
        inner = np.quantile(event_times, np.arange(1, self.pieces) / self.pieces)
        return np.unique(np.r_[0, inner[inner < event_times.max()]])

    def sample_shape(self, edges: Array) -> Array:
        # The departures sum to zero, or they would trade off against the overall level.
        if not self.random_walk:
            return numpyro.sample("shape", ZeroSumNormal(LEVELS_DEVIATION, edges.shape))
        steps = numpyro.sample("steps", Normal(0, 1).expand([len(edges)]).to_event(1))
        walk = numpyro.sample("step_size", HalfNormal(STEP_SIZE_SCALE)) * steps.cumsum()
        return numpyro.deterministic("shape", walk - walk.mean())

    def evaluate(
        self, xp: ModuleType, shape: Array, edges: Array, times: Array
    ) -> tuple[Array, Array]:
        piece = xp.maximum((times[..., None] > edges).sum(-1) - 1, 0)
        exposure = xp.clip(times[..., None] - edges, 0, xp.diff(edges, append=xp.inf))
        return shape[piece], exposure @ xp.exp(shape)
