"""From outcomes in the user's time to targets on the grid."""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
from numpy.typing import DTypeLike

from .._utils import validation
from .._utils.types import Vector
from ..data.outcomes import Outcomes, OutcomesLike, read_weights
from ..hazard.cuts import automatic_cuts, epsilon_cuts, kaplan_meier_cuts
from ..hazard.grid import Grid, check_size
from ..hazard.target import Target
from ..net.isf_net import WIDTH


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
        cuts: Vector | None = None,
        scheme: str = "equidistant",
        min_: float | None = 0.0,
        dtype: DTypeLike | None = None,
        *,
        epsilon: float | None = None,
        t_max: float | None = None,
        censoring: str = "exact",
    ) -> None:
        validation.choice(scheme, "scheme", ("equidistant", "quantiles"))
        validation.choice(censoring, "censoring", ("exact", "cell_start"))
        for name, value in ("epsilon", epsilon), ("t_max", t_max):
            if value is not None and not 0 < value < np.inf:
                raise ValueError(f"`{name}` must be a positive, finite time, not {value!r}.")
        if cuts is not None and epsilon is not None:
            raise ValueError("Give `cuts` or `epsilon`, not both.")
        self._scheme = scheme
        self._min = min_
        self._dtype = dtype
        self._censoring = censoring
        self._epsilon = epsilon
        self._t_max = t_max
        self._count: int | None = None
        self._grid: Grid | None = None
        self._density = False
        self.causes = 1
        if cuts is not None and np.ndim(cuts):
            if t_max is not None:
                raise ValueError("Explicit `cuts` already end the grid; leave out `t_max`.")
            self._grid = Grid(cuts)
        elif cuts is not None:
            self._count = validation.count(cuts, "cuts (for a cell width, use epsilon=)", least=2)
            check_size(self._count - 1, "Use fewer cuts.")
        elif epsilon is not None and t_max is not None and min_ is not None:
            self._grid = Grid(epsilon_cuts(epsilon, min_, t_max))
        self._fixed = self._grid is not None

    @property
    def cuts(self) -> np.ndarray | None:
        """The grid's times, for the model's `duration_index`; None until they are known."""
        return None if self._grid is None else self._grid.cuts.copy()

    def fit(
        self,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        *,
        weights: Vector | None = None,
    ) -> Self:
        """Lay the grid.

        Arguments:
            durations: the times, or whole outcomes of any kind.
            events: 0/1 flags, if `durations` holds only times.
            weights: how many subjects each row stands for.

        Returns:
            This transform.
        """
        y = Outcomes.read(durations, events)
        if not len(y):
            raise ValueError("There are no rows to lay a grid on.")
        weights = read_weights(weights, len(y))
        counted = weights > 0
        if self._grid is None or not self._fixed:
            cuts = self._lay(y[counted], weights[counted])
            self._grid = Grid(cuts if self._dtype is None else np.unique(cuts.astype(self._dtype)))
        validation.refuse(
            self._grid.before(y.upper) & counted,
            f"The event precedes the first cut ({self._grid.origin:g})",
            "Start the cuts at 0.",
            time=y.upper,
        )
        self.causes = max(1, int(y.events.max()))
        self._density = _enters_inside_cell(y.entry[counted], self._grid)
        return self

    def transform(
        self,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        *,
        weights: Vector | None = None,
    ) -> tuple[np.ndarray, ...]:
        """Place outcomes on the grid.

        Arguments:
            durations: the times, or whole outcomes of any kind.
            events: 0/1 flags, if `durations` holds only times.
            weights: how many subjects each row stands for.

        Returns:
            The target `(bounds, events)` that `ISFLoss` describes, and any weights, scaled to
            mean 1.
        """
        if self._grid is None:
            raise ValueError("Call `fit` or `fit_transform` before `transform`.")
        y = Outcomes.read(durations, events)
        target = Target.locate(y, self._grid)
        entry, lower, upper = target.bounds.numpy().T
        happened = target.events.numpy() > 0
        # A whole cell could start before the entry, which would make the loss unbounded.
        if not (self._density or _enters_inside_cell(y.entry, self._grid)):
            exact = happened & y.exact
            upper[exact] = np.maximum(np.ceil(upper), entry + 1)[exact].clip(max=self._grid.cells)
            lower[exact] = np.maximum(upper - 1, entry)[exact]
        if self._censoring == "cell_start":
            moved = ~happened & ~self._grid.beyond(y.lower)
            lower[moved] = upper[moved] = np.maximum(np.ceil(lower) - 1, entry)[moved]
        if weights is not None:
            weights = read_weights(weights, len(y))
            target = replace(target, weights=torch.tensor(weights / self._unit_weight(weights)))
        return target.to_arrays()

    def fit_transform(
        self,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        *,
        weights: Vector | None = None,
    ) -> tuple[np.ndarray, ...]:
        """Lay the grid, and place the same outcomes on it.

        Arguments:
            durations: the times, or whole outcomes of any kind.
            events: 0/1 flags, if `durations` holds only times.
            weights: how many subjects each row stands for.

        Returns:
            The target, as from `transform`.
        """
        y = Outcomes.read(durations, events)
        return self.fit(y, weights=weights).transform(y, weights=weights)

    def _unit_weight(self, weights: np.ndarray) -> float:
        return float(weights.mean())

    def _lay(self, y: Outcomes, weights: np.ndarray) -> np.ndarray:
        start = float(y.lower.min()) if self._min is None else self._min
        origin = max(start, float(y.entry.min()))
        end = self._t_max or float(y.last_seen.max())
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


def _enters_inside_cell(entry: np.ndarray, grid: Grid) -> bool:
    return bool((grid.position(entry[entry > 0]) % 1).any())
