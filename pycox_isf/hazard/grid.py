"""The time grid: the one owner of cells, the clock, the tail and snapping.

Cell k is (cuts[k], cuts[k + 1]], and the first also holds its left end. A *position* counts cells,
with their fractions, and is the net's clock. The *pace* is the time that one position takes.
Positions go on past the last cut, into the *tail*.
"""

import math
from functools import cached_property

import numpy as np
import torch

from .._utils.types import Values, Vector
from .._utils.validation import numbers
from .nodes import across_cuts, refine_nodes, with_middles

MAX_CELLS = 50_000
MAX_REFINED_CELLS = 500_000
FLOAT32_STEP = float(np.finfo(np.float32).eps)
MAX_SNAP = 0.01  # Of a cell's width.
DENSE_STEPS = 256
EARLY_STEPS = 4 * 0.8 ** np.arange(1, 33)  # From the fourth dense step down towards the origin.
LAST_STRETCH = 0.1  # The share of the grid's span whose mean hazard goes on in the tail.
SLIVER = 0.25  # Of either neighbour's width, and of the last stretch.
FAR = 0.5  # Spans past the end, beyond which the tail is more assumption than estimate.
SEGMENTS = np.array([1, 4, 1]) / 6  # A cell's share in the pieces of its three nodes.


class Grid:
    """`paces` [cells, 3] are those of each cell's segments.

    By default the pace is the same on both sides of a cut, as the net's rate there is, so that the
    hazard does not jump at the cuts of an uneven grid.
    """

    def __init__(self, cuts: Vector, paces: np.ndarray | None = None) -> None:
        self.cuts = numbers(cuts, "cuts")
        self.cuts.flags.writeable = False
        self.widths = np.diff(self.cuts)
        self.cells = len(self.widths)
        if not (self.cells and np.isfinite(self.cuts).all() and (self.widths > 0).all()):
            raise ValueError(
                f"Cuts must be two or more finite, strictly rising times, not {self.cuts}."
            )
        self.origin = float(self.cuts[0])
        self.end = float(self.cuts[-1])
        self.span = self.end - self.origin
        if paces is None:
            check_size(self.cells, "Use fewer cuts.")
            paces = _by_segment(with_middles(across_cuts(self.widths), self.widths))
        self.paces = paces

        self._slack = np.minimum(
            FLOAT32_STEP * np.abs(self.cuts), MAX_SNAP * across_cuts(self.widths)
        )

        # Between knots the pace is constant. A position of the tail is as long as the last stretch.
        self._tail_pace = LAST_STRETCH * self.span
        self._knot_positions = self._knots(np.arange(self.cells + 1.0), np.ones_like(paces))
        self.knot_times = self._knots(self.cuts, paces)

    @classmethod
    def even_within_cells(cls, cuts: Vector) -> Grid:
        """The clock of models in file format 1."""
        return cls(cuts, cls(cuts).widths[:, None].repeat(len(SEGMENTS), 1))

    def position(self, times: np.ndarray) -> np.ndarray:
        """Times as positions. One that misses a cut only by float32's rounding is on it."""
        within = np.interp(times, self.knot_times, self._knot_positions)
        cut = np.rint(within).astype(int)
        on_cut = np.abs(times - self.cuts[cut]) <= self._slack[cut]
        return np.where(on_cut, cut, within + (times - self.end).clip(0) / self._tail_pace)

    def time(self, positions: np.ndarray) -> np.ndarray:
        within = np.interp(positions, self._knot_positions, self.knot_times)
        return within + (positions - self.cells).clip(0) * self._tail_pace

    def pace(self, positions: np.ndarray) -> np.ndarray:
        segment = np.searchsorted(self._knot_positions[1:], positions)
        return np.append(self.paces, self._tail_pace)[segment]

    def before(self, times: np.ndarray) -> np.ndarray:
        return times < self.origin - self._slack[0]

    def far_beyond(self, times: Values) -> Values:
        return times > self.end + FAR * self.span

    def matches(self, cuts: np.ndarray) -> bool:
        """Whether `cuts` are these, up to float32's rounding."""
        return len(cuts) == len(self.cuts) and np.allclose(cuts, self.cuts, FLOAT32_STEP, atol=0)

    def is_rescaled(self, other: Grid) -> bool:
        """Whether the two differ only in the unit of time."""
        cuts = other.cuts * self.span / other.span
        return self.cells == other.cells and np.allclose(cuts, self.cuts, 10 * FLOAT32_STEP, atol=0)

    def refine(self, sub: int) -> Grid:
        """Split every cell into `sub`, which take equal shares of its positions."""
        if sub == 1:
            return self
        check_size(self.cells * sub, "Use a smaller `sub`.", MAX_REFINED_CELLS)
        paces = _by_segment(refine_nodes(torch.from_numpy(self.paces), sub).numpy()) / sub
        widths = paces @ SEGMENTS
        starts = self.cuts[:-1, None] + widths.cumsum(1) - widths
        starts[:, 0] = self.cuts[:-1]
        fine = Grid(np.append(starts, self.end), paces.reshape(-1, len(SEGMENTS)))
        fine._heap_periods = self._heap_periods.repeat(sub)
        return fine

    @cached_property
    def tail_weights(self) -> np.ndarray:
        """How the last nodes' rates add up to the tail's: their mean over the last stretch.

        A heap, which shows as a sliver of a cell, counts as recurring only as often as heaps do.
        """
        start = self.position(np.array([self.end - self._tail_pace])).item()
        lengths = np.diff(self._knot_positions.clip(start)).reshape(self.paces.shape)
        shares = (lengths * self.paces).sum(1) / self._tail_pace
        periods = self._heap_periods
        heaps = periods > 0
        scales = np.empty(self.cells)
        scales[heaps] = self._tail_pace / periods[heaps].clip(self._tail_pace)
        # The others make up the rest, so that a constant hazard stays the same.
        scales[~heaps] = (1 - shares[heaps] @ scales[heaps]) / shares[~heaps].sum()
        first, middle, last = (lengths * scales[:, None]).T
        by_node = np.insert(np.r_[first, 0] + np.r_[0, last], np.arange(1, self.cells + 1), middle)
        return np.trim_zeros(by_node, "f")

    @cached_property
    def _heap_periods(self) -> np.ndarray:
        """For each sliver, the time since the last one; 0 for other cells."""
        padded = np.pad(self.widths, 1, constant_values=np.inf)
        neighbour = np.minimum(padded[:-2], padded[2:])
        slivers = self.widths < SLIVER * np.minimum(neighbour, self._tail_pace)
        periods = np.zeros(self.cells)
        periods[slivers] = np.diff(self.cuts[1:][slivers], prepend=self.origin)
        return periods

    @cached_property
    def dense_times(self) -> np.ndarray:
        """The cuts, split to give `DENSE_STEPS` or more, and a geometric run from the origin.

        EvalSurv reads the row at or before each event, so on the cuts alone early events would
        all tie on the row of ones.
        """
        sub = math.ceil(DENSE_STEPS / self.cells)
        even = np.arange(self.cells * sub + 1) / sub
        early = EARLY_STEPS / sub
        return np.unique(np.interp(np.r_[early, even], np.arange(self.cells + 1), self.cuts))

    @staticmethod
    def _knots(cuts: np.ndarray, paces: np.ndarray) -> np.ndarray:
        """Each cell's start and the ends of its first two segments, then the last cut."""
        starts = cuts[:-1]
        first, _, last = (paces * SEGMENTS).T
        return np.append(np.column_stack([starts, starts + first, cuts[1:] - last]), cuts[-1])


def _by_segment(at_nodes: np.ndarray) -> np.ndarray:
    """From [..., nodes] to [..., cells, 3]."""
    return np.stack([at_nodes[..., :-1:2], at_nodes[..., 1::2], at_nodes[..., 2::2]], -1)


def check_size(cells: float, remedy: str, limit: int = MAX_CELLS) -> None:
    if cells > limit:
        raise ValueError(f"This grid has {cells:,.0f} cells; the limit is {limit:,}. {remedy}")
