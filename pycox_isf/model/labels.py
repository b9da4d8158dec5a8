"""From outcomes in the user's time to targets on the grid."""

from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from .._utils import validation
from .._utils.types import Values, Vector
from .._utils.validation import leading_axes, of_shape
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.weights import read_scored, row_weights
from ..hazard.cuts import automatic_cuts, epsilon_cuts, kaplan_meier_cuts
from ..hazard.grid import Grid, check_size
from ..hazard.memory import remember
from ..hazard.recording import STRAGGLING, Recording
from ..hazard.target import Target
from ..net.isf_head import WIDTH

SHORT_SPAN = 0.25  # Of a cell. A longer span across a cut is kept as it is.


class LabTransISF:
    """Lay a time grid, and turn outcomes into ISF's targets.

    With no arguments, the grid has about 64 cells that follow the event times. A target remembers
    its grid, so that a model can take it from there, and refuse another. Outcomes may have several
    axes, such as [subjects, steps], and the target keeps them.

    Arguments:
        cuts: the number of cuts, or the cuts themselves, as in pycox.
        scheme: "equidistant" or "quantiles", for a number of cuts.
        min_: the first cut; None means the earliest time. A later first entry replaces it.
        dtype: the precision to which the cuts are rounded.
        epsilon: the width of every cell, as in the paper.
        t_max: the end of the grid; by default the last time seen, unless that is a wild one.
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
            if value is not None and not (isinstance(value, Real) and 0 < value < np.inf):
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
        self._recording: Recording | None = None
        self._entered = np.empty(0, int)
        self._has_stragglers = False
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
        mask: Values | None = None,
    ) -> Self:
        """Lay the grid.

        Arguments:
            durations: the times, or whole outcomes of any kind.
            events: 0/1 flags, if `durations` holds only times.
            weights: sampling or importance weights, on any scale.
            mask: False for padding, which is never read and gets a target that adds nothing.

        Returns:
            This transform.
        """
        y, weights, _ = flattened(durations, events, weights, mask)
        totals = row_weights(y, weights)
        counted = totals > 0
        rows = y[counted]
        grid = self._grid if self._fixed else None
        origin = grid.origin if grid else self._origin(rows)
        recording = Recording.learn(rows, origin)
        grid = grid or self._lay(rows, totals[counted], recording)
        validation.refuse(
            grid.before(y.upper) & counted,
            f"The event precedes the first cut ({grid.origin:g})",
            "Start the cuts at 0.",
            time=y.upper,
        )
        self._grid = grid
        self._recording = recording
        late_entries = recording.earlier(rows.entry[rows.entry > 0])
        self._entered = _cells_entered(grid.position(late_entries))
        self.causes = rows.causes
        return self

    def transform(
        self,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        *,
        weights: Vector | None = None,
        mask: Values | None = None,
    ) -> tuple[np.ndarray, ...]:
        """Place outcomes on the grid.

        Arguments:
            durations: the times, or whole outcomes of any kind.
            events: 0/1 flags, if `durations` holds only times.
            weights: sampling or importance weights, on any scale.
            mask: False for padding, which is never read and gets a target that adds nothing.

        Returns:
            The target `(bounds, events)` that `ISFLoss` describes. With counts or weights, a
            third array has each row's total weight, where the mean subject's is 1.
        """
        if self._grid is None:
            raise ValueError("Call `fit` or `fit_transform` before `transform`.")
        y, weights, kept = flattened(durations, events, weights, mask)
        weighted = weights is not None or y.count is not None
        totals = np.empty(0)
        if weighted:
            y, totals = self._weigh(y, weights)
        recording = self._recording or Recording.learn(y, self._grid.origin)
        bounds, causes = self._place(y, recording, self._grid)
        target = remember(_spread(bounds, kept), self._grid.cuts), _spread(causes, kept)
        return (*target, _spread(totals.astype(np.float32), kept)) if weighted else target

    def fit_transform(
        self,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        *,
        weights: Vector | None = None,
        mask: Values | None = None,
    ) -> tuple[np.ndarray, ...]:
        """Lay the grid, and place the same outcomes on it.

        Arguments:
            durations: the times, or whole outcomes of any kind.
            events: 0/1 flags, if `durations` holds only times.
            weights: sampling or importance weights, on any scale.
            mask: False for padding, which is never read and gets a target that adds nothing.

        Returns:
            The target, as from `transform`.
        """
        y, own, kept = flattened(durations, events, weights, mask)
        self.fit(y, weights=own)
        if kept is None:
            return self.transform(y, weights=own)
        return self.transform(durations, events, weights=weights, mask=mask)

    def _weigh(self, y: Outcomes, weights: Vector | None) -> tuple[Outcomes, np.ndarray]:
        return read_scored(y, weights)

    def _origin(self, y: Outcomes) -> float:
        start = float(y.lower.min()) if self._min is None else self._min
        origin = max(start, y.origin)
        if self._epsilon is None:
            return origin
        return start + self._epsilon * np.floor((origin - start) / self._epsilon + 1e-9)

    def _lay(self, y: Outcomes, weights: np.ndarray, recording: Recording) -> Grid:
        origin = recording.origin
        end = self._t_max or recording.end_of_follow_up(y)
        if end <= origin:
            raise ValueError(
                f"The grid would run from {origin:g} to {end:g}, which holds no time. "
                "Check the durations, or give a later `t_max`."
            )
        if self._epsilon is not None:
            cuts = epsilon_cuts(self._epsilon, origin, end)
        elif self._count is None:
            usual = recording.end_of_follow_up(y, STRAGGLING)
            self._has_stragglers = usual < recording.end_of_follow_up(y) <= end
            cuts = automatic_cuts(y, weights, recording, usual if self._has_stragglers else end)
            cuts = np.union1d(cuts, end)
        elif self._scheme == "quantiles":
            cuts = kaplan_meier_cuts(y, weights, self._count, recording, end)
        else:
            cuts = np.linspace(origin, end, self._count)
        return Grid(cuts if self._dtype is None else np.unique(cuts.astype(self._dtype)))

    def _place(
        self, y: Outcomes, recording: Recording, grid: Grid
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bounds [n, 3] and the events that training reads."""
        as_in_paper = self._censoring == "cell_start"
        target = Target.locate(y if as_in_paper else recording.read(y), grid)
        entry, lower, upper = target.bounds.numpy().T
        if lost := ((upper > grid.cells) & y.happened).sum():
            validation.warn(
                f"{lost} events fall after the last cut ({grid.end:g}) and count as censored. "
                "Check those times; `ISF.label_transform(t_max=)` lays a longer grid."
            )
        # One long survivor would outweigh everyone else, so the stragglers' cell is not learned.
        last = grid.cells - self._has_stragglers
        late = upper > last
        events = target.events.numpy() * ~late
        entry = entry.clip(max=last)
        lower = lower.clip(max=last)
        upper = np.where(late, lower, upper)

        # As in the paper, an event takes its whole cell. Not so where it was recorded more
        # coarsely, nor where rows enter inside the cell, which would start before their entry.
        cell = (np.ceil(upper) - 1).clip(0)
        cell_start = np.maximum(cell, entry)
        entered = np.isin(cell, np.r_[self._entered, _cells_entered(entry[y.counts > 0])])
        fits_cell = (lower >= cell) | (upper - lower < SHORT_SPAN)
        whole = (events > 0) & y.exact & fits_cell & ~entered
        moved = as_in_paper & (events == 0) & ~late
        lower = np.where(whole | moved, cell_start, lower)
        upper = np.select([whole, moved], [cell + 1, cell_start], upper)
        return np.column_stack([entry, lower, upper]), events.astype(np.float32)


def flattened(
    durations: OutcomesLike | Vector,
    events: Vector | None,
    weights: Vector | None,
    mask: Values | None,
) -> tuple[Outcomes, Vector | None, np.ndarray | None]:
    """The outcomes and weights as rows; and which entries those are, unless they were rows."""
    validation.same_order(durations, events, weights)
    if events is None and isinstance(durations, tuple) and len(durations) == 2:
        durations, events = durations
    shape = () if isinstance(durations, Outcomes) else leading_axes(durations)
    if mask is None and len(shape) < 2:
        return Outcomes.read(durations, events), weights, None
    kept = np.ones(shape, bool) if mask is None else validation.as_array(mask).astype(bool)
    first, second, own = (
        None if values is None else of_shape(values, kept.shape)[kept]
        for values in (durations, events, weights)
    )
    return Outcomes.read(first, second), own, kept


def _spread(values: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    if kept is None:
        return values
    spread = np.zeros(kept.shape + values.shape[1:], values.dtype)
    spread[kept] = values
    return spread


def _cells_entered(positions: np.ndarray) -> np.ndarray:
    """The cells strictly inside which some row enters."""
    return np.unique(positions[positions != np.floor(positions)].astype(int))
