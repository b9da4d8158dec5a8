"""From outcomes in the user's time to targets on the grid."""

from typing import Any

import numpy as np

from . import checks
from .cuts import automatic_cuts, epsilon_cuts, kaplan_meier_cuts
from .grid import Grid, check_size
from .net import WIDTH
from .outcomes import as_outcomes, as_weights, causes_of, last_seen


class LabTransISF:
    """Lay a time grid, and turn outcomes into ISF's targets.

    With no arguments, the grid has up to 64 cells that follow the event times.

    Arguments:
        cuts: the number of cuts, or the cuts themselves, as in pycox.
        scheme: "equidistant" or "quantiles", for a number of cuts.
        min_: the first cut; None means the earliest time. A later first entry replaces it.
        dtype: the precision to which the cuts are rounded.
        epsilon: the width of every cell, as in the paper.
        t_max: the end of the grid; by default the last time seen.
        censoring: "exact", or "cell_start" for the paper's Eq. 17.

    >>> labtrans = LabTransISF(epsilon=2.0)
    >>> bounds, events = labtrans.fit_transform([3.0, 5.0], [1, 0])
    >>> labtrans.cuts
    array([0., 2., 4., 6.])
    >>> bounds.tolist()
    [[0.0, 1.0, 2.0], [0.0, 2.5, 2.5]]
    """

    out_features = WIDTH
    """The encoder's output width, whatever the grid."""

    def __init__(
        self,
        cuts: Any = None,
        scheme: str = "equidistant",
        min_: float | None = 0.0,
        dtype: Any = None,
        *,
        epsilon: float | None = None,
        t_max: float | None = None,
        censoring: str = "exact",
    ) -> None:
        checks.choice(scheme, "scheme", ("equidistant", "quantiles"))
        checks.choice(censoring, "censoring", ("exact", "cell_start"))
        for name, value in ("epsilon", epsilon), ("t_max", t_max):
            if value is not None and not 0 < value < np.inf:
                raise ValueError(f"`{name}` must be a positive, finite time, not {value!r}.")
        if cuts is not None and epsilon is not None:
            raise ValueError("Give `cuts` or `epsilon`, not both.")
        self._scheme, self._min, self._dtype, self._censoring = scheme, min_, dtype, censoring
        self._epsilon, self._t_max = epsilon, t_max
        self._count: int | None = None
        self._grid: Grid | None = None
        self._density = False
        self.causes = 1
        if np.ndim(cuts):
            if t_max is not None:
                raise ValueError("Explicit `cuts` already end the grid; leave out `t_max`.")
            self._grid = Grid(cuts)
        elif cuts is not None:
            self._count = checks.count(cuts, "cuts (for a cell width, use epsilon=)", least=2)
            check_size(self._count - 1, "Use fewer cuts.")
        elif epsilon is not None and t_max is not None and min_ is not None:
            self._grid = Grid(epsilon_cuts(epsilon, min_, t_max))
        self._fixed = self._grid is not None

    @property
    def cuts(self) -> Any:
        """The grid's times, for the model's `duration_index`; None until they are known."""
        return None if self._grid is None else self._grid.cuts.copy()

    def fit(self, durations: Any, events: Any = None, *, weights: Any = None) -> "LabTransISF":
        """Lay the grid. Takes durations and events, or one array of outcomes."""
        y = as_outcomes(durations, events)
        if not len(y):
            raise ValueError("There are no rows to lay a grid on.")
        weights = as_weights(weights, len(y))
        counted = y[weights > 0]
        if self._grid is None or not self._fixed:
            cuts = self._lay(counted, weights[weights > 0])
            self._grid = Grid(cuts if self._dtype is None else np.unique(cuts.astype(self._dtype)))
        checks.refuse(
            (self._grid.snap(y.upper) < self._grid.origin) & (weights > 0),
            f"The event precedes the first cut ({self._grid.origin:g})",
            "Start the cuts at 0.",
            time=y.upper,
        )
        self.causes = max(1, int(causes_of(y).max()))
        self._density = _enters_inside_cell(counted, self._grid)
        return self

    def transform(
        self, durations: Any, events: Any = None, *, weights: Any = None
    ) -> tuple[np.ndarray, ...]:
        """Return `(bounds, events)`, and the weights scaled to mean 1 if any are given.

        `bounds` [n, 3] holds the entry, lower and upper positions; see `ISFLoss`.
        """
        if self._grid is None:
            raise ValueError("Call `fit` or `fit_transform` before `transform`.")
        y = as_outcomes(durations, events)
        bounds, happened = locate(y, self._grid)
        entry, lower, upper = bounds.T
        # A whole cell could start before the entry, which would make the loss unbounded.
        if not (self._density or _enters_inside_cell(y, self._grid)):
            exact = (happened > 0) & (y.lower == y.upper)
            upper[exact] = np.maximum(np.ceil(upper), entry + 1)[exact].clip(max=self._grid.cells)
            lower[exact] = np.maximum(upper - 1, entry)[exact]
        if self._censoring == "cell_start":
            moved = (happened == 0) & ~self._grid.beyond(y.lower)
            lower[moved] = upper[moved] = np.maximum(np.ceil(lower) - 1, entry)[moved]
        target = bounds.astype(np.float32), happened.astype(np.float32)
        if weights is None:
            return target
        weights = as_weights(weights, len(y))
        return *target, (weights / self._unit_weight(weights)).astype(np.float32)

    def fit_transform(
        self, durations: Any, events: Any = None, *, weights: Any = None
    ) -> tuple[np.ndarray, ...]:
        y = as_outcomes(durations, events)
        return self.fit(y, weights=weights).transform(y, weights=weights)

    def _unit_weight(self, weights: np.ndarray) -> float:
        return float(weights.mean())

    def _lay(self, y: np.recarray, weights: np.ndarray) -> np.ndarray:
        start = float(y.lower.min()) if self._min is None else self._min
        origin = max(start, float(y.entry.min()))
        end = self._t_max or float(last_seen(y).max())
        if end <= origin:
            raise ValueError(
                f"The grid would run from {origin:g} to {end:g}, which holds no time. "
                "Check the durations, or give a later `t_max`."
            )
        if self._epsilon is not None:
            skipped = np.floor((origin - start) / self._epsilon + 1e-9)
            return epsilon_cuts(self._epsilon, start + skipped * self._epsilon, end)
        if self._count is None:
            return automatic_cuts(y, weights, origin, end)
        if self._scheme == "quantiles":
            return kaplan_meier_cuts(y, weights, self._count, origin, end)
        return np.linspace(origin, end, self._count)


def locate(y: np.recarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Exact positions [n, 3] of the outcomes, and their events as far as the grid sees them."""
    happened = np.isfinite(y.upper)
    late = happened & grid.beyond(y.upper)
    if late.any():
        checks.warn(
            f"{late.sum()} events fall after the last cut ({grid.end:g}) and count as censored. "
            "To keep them, lay a longer grid with `t_max`."
        )
    early = grid.snap(y.upper) < grid.origin
    if early.any():
        checks.warn(
            f"{early.sum()} events precede the first cut ({grid.origin:g}) and count for nothing: "
            "the model describes those who were event-free then."
        )
    happened &= ~late & ~early
    times = np.column_stack([y.entry, y.lower, np.where(happened, y.upper, y.lower)])
    return grid.position(times), happened * causes_of(y)


def _enters_inside_cell(y: np.recarray, grid: Grid) -> bool:
    return bool((grid.position(y.entry[y.entry > 0]) % 1).any())
