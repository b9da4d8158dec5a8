"""The time grid: the one owner of cells, their closure and snapping.

Cell k is (cuts[k], cuts[k + 1]]; the first also holds its left end, and (cuts[-1], inf) is the
open tail. A *position* counts cells, with their fractions, and is the net's clock. Simpson's
2K + 1 *nodes* lie at every half position, and each holds the hazard on its own *piece*.
"""

import math
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from .._utils.types import Vector
from .._utils.validation import numbers

MAX_CELLS = 50_000
MAX_REFINED_CELLS = 500_000
FLOAT32_STEP = float(np.finfo(np.float32).eps)
MAX_SNAP = 0.01  # Of a cell's width.
DENSE_STEPS = 256


class Grid:
    def __init__(self, cuts: Vector, max_cells: int = MAX_CELLS) -> None:
        self.cuts = numbers(cuts, "cuts")
        self.cuts.flags.writeable = False
        self.widths = np.diff(self.cuts)
        self.cells = len(self.widths)
        if not (self.cells and np.isfinite(self.cuts).all() and (self.widths > 0).all()):
            raise ValueError(
                f"Cuts must be two or more finite, strictly rising times, not {self.cuts}."
            )
        check_size(self.cells, "Use fewer cuts.", max_cells)
        self.origin = float(self.cuts[0])
        self.end = float(self.cuts[-1])

    def snap(self, times: np.ndarray) -> np.ndarray:
        """Move onto a cut each time that misses it only by float32's rounding."""
        cell = self.cell(times)
        for cut in self.cuts[cell], self.cuts[cell + 1]:
            slack = np.minimum(FLOAT32_STEP * np.abs(cut), MAX_SNAP * self.widths[cell])
            times = np.where(np.abs(times - cut) <= slack, cut, times)
        return times

    def cell(self, times: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self.cuts, times) - 1).clip(0, self.cells - 1)

    def position(self, times: np.ndarray) -> np.ndarray:
        """Times as positions in [0, cells]."""
        times = self.snap(times)
        cell = self.cell(times)
        return cell + ((times - self.cuts[cell]) / self.widths[cell]).clip(0, 1)

    def time(self, positions: np.ndarray) -> np.ndarray:
        return np.interp(positions, np.arange(self.cells + 1), self.cuts)

    def before(self, times: np.ndarray) -> np.ndarray:
        return self.snap(times) < self.origin

    def beyond(self, times: np.ndarray) -> np.ndarray:
        return self.snap(times) > self.end

    def refine(self, sub: int) -> "Grid":
        """Split every cell into `sub` equal ones."""
        check_size(self.cells * sub, "Use a smaller `sub`.", MAX_REFINED_CELLS)
        return Grid(self.time(np.arange(self.cells * sub + 1) / sub), MAX_REFINED_CELLS)

    @cached_property
    def dense_times(self) -> np.ndarray:
        """The cuts, split to give `DENSE_STEPS` or more, and a geometric run from the origin.

        EvalSurv reads the row at or before each event, so on the cuts alone early events would
        all tie on the row of ones.
        """
        sub = math.ceil(DENSE_STEPS / self.cells)
        even = np.arange(self.cells * sub + 1) / sub
        early = 4 / sub * 0.8 ** np.arange(1, 33)
        return np.unique(self.time(np.r_[early, even]))


def check_size(cells: float, remedy: str, limit: int = MAX_CELLS) -> None:
    if cells > limit:
        raise ValueError(f"This grid has {cells:,.0f} cells; the limit is {limit:,}. {remedy}")


def piece_edges(nodes: int, like: Tensor) -> Tensor:
    """The positions 0, 1/6, 5/6, 7/6, ..., K that bound the nodes' pieces: Simpson's weights."""
    make = _edges.__wrapped__ if torch.compiler.is_compiling() else _edges
    return make(nodes, like.dtype, like.device)


@lru_cache(256)
@torch.inference_mode(False)
def _edges(nodes: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    index = torch.arange(nodes + 1, dtype=dtype, device=device)
    return ((3 * index - 1 - index % 2) / 6).clamp(0, nodes // 2)


def piece_of(positions: Tensor, edges: Tensor) -> Tensor:
    return torch.searchsorted(edges[1:-1], positions.contiguous())
