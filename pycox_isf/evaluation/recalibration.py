"""Regress what happened on the predicted risk, on the complementary log-log scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from . import horizon_scores
from .cohort import Cohort, Status
from .influence import RISK, Units
from .maximising import maximise

KNOTS = 0.1, 0.5, 0.9  # Quantiles of the predictions (Harrell).
LEAST_RISK = 1e-9
MAX_LOG_HAZARD = 30.0


def cloglog(risk: np.ndarray) -> np.ndarray:
    return RISK.there(risk.clip(LEAST_RISK, 1 - LEAST_RISK))


@dataclass(frozen=True)
class Recalibration:
    """A curve from predicted to observed risk."""

    terms: Callable[[np.ndarray], Tensor]
    coefficients: Tensor  # The intercept comes first.

    def __call__(self, risk: np.ndarray) -> Tensor:
        return _inverse_link(self.coefficients[0] + self.terms(risk) @ self.coefficients[1:])


@dataclass(frozen=True)
class Regression:
    """At the horizon (van Geloven et al., 2022), or by Cox's model (McLernon et al., 2023)."""

    cohort: Cohort
    units: Units
    status: Status
    by_cox: bool

    def slope(self, risk: np.ndarray) -> Tensor:
        return self._fit(risk, knots=None).coefficients[1]

    def curve(self, risk: np.ndarray) -> Recalibration:
        """A restricted cubic spline, or a line where the predictions take too few values."""
        knots = horizon_scores.quantiles(self.cohort, self.status, cloglog(risk), KNOTS)
        return self._fit(risk, knots if np.diff(knots).all() else None)

    def _fit(self, risk: np.ndarray, knots: np.ndarray | None) -> Recalibration:
        centre = float(np.median(cloglog(risk)))

        def terms(risk: np.ndarray) -> Tensor:
            x = cloglog(risk)
            columns = [x - centre] if knots is None else [x - centre, _bend(x, knots)]
            return torch.from_numpy(np.column_stack(columns))

        design = terms(risk)
        calibrated = torch.from_numpy(np.eye(design.shape[1])[0])
        if self.by_cox:
            return Recalibration(terms, self._cox(design, calibrated))
        start = torch.cat([calibrated.new_tensor([centre]), calibrated])
        return Recalibration(terms, self._at_horizon(design, start))

    def _cox(self, design: Tensor, start: Tensor) -> Tensor:
        sets = self.cohort.risk_sets
        cases = self.status.is_case.flatten()
        exits = sets.exits[cases]

        def log_hazards(slopes: Tensor, weights: Tensor) -> Tensor:
            """Each case's step in Breslow's baseline."""
            relative = (design @ slopes).clamp(max=MAX_LOG_HAZARD).exp()
            return -sets.at_risk(weights * relative)[exits].clamp(min=LEAST_RISK).log()

        def height(slopes: Tensor, weights: Tensor) -> Tensor:
            return weights[cases] @ (design[cases] @ slopes + log_hazards(slopes, weights))

        weights = self.cohort.weights
        slopes = maximise(height, start, weights)
        baseline = weights[cases] @ log_hazards(slopes, weights).exp()
        return torch.cat([baseline.log()[None], slopes])

    def _at_horizon(self, design: Tensor, start: Tensor) -> Tensor:
        """Least squares on pseudo-values. Those need free entry; without it, on weighted cases."""
        if self.cohort.y.entry.any():
            weights = self.status.weights.flatten()
            outcome = self.status.is_case.flatten().double()
        else:
            weights = self.cohort.weights
            observed = horizon_scores.observed_risk(self.status)[0]
            slopes = torch.from_numpy(self.units.slopes(observed))
            outcome = (observed + weights.sum() * slopes).detach()

        def closeness(coefficients: Tensor, weights: Tensor) -> Tensor:
            fitted = _inverse_link(coefficients[0] + design @ coefficients[1:])
            return -weights @ (outcome - fitted).square()

        return maximise(closeness, start, weights)


def _inverse_link(log_hazards: Tensor) -> Tensor:
    return -torch.expm1(-log_hazards.clamp(max=MAX_LOG_HAZARD).exp())


def _bend(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The one term that a natural cubic spline with three knots adds to a line."""
    first, middle, last = knots
    cubes = (x[:, None] - knots).clip(0) ** 3
    return (
        cubes
        @ [last - middle, first - last, middle - first]
        / (last - middle)
        / (last - first) ** 2
    )
