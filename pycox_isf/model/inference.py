"""Run a net over any input in chunks of bounded size, and ask each chunk's curves a question."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from torchtuples import TupleTree

from .._utils import validation
from .._utils.devices import moved
from .._utils.eval_mode import evaluating
from .._utils.types import Inputs, Values, Vector
from ..data.trees import first_leaf, split
from ..hazard.curves import Curves, warn_if_far
from ..hazard.grid import Grid
from ..net.export import HazardNet

BATCH_SIZE = 8224  # pycox's.
CHUNK_VALUES = {"cpu": 2**18, "cuda": 2**24}
CHUNK_ELSEWHERE = 2**22
MEMBERS_PER_CURVE = 16
LOOSE_PARTS = 32  # Many small results, left among freed chunks, would fragment the heap.

type Question = Callable[[Curves, slice], Tensor]
"""From the curves of some rows, and which rows of the input they are, to a row of answers each."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to run a net; the names are pycox's."""

    batch_size: int = BATCH_SIZE
    numpy: bool | None = None
    eval_: bool = True
    to_cpu: bool = False
    num_workers: int = 0

    def wants_numpy(self, input: Inputs) -> bool:
        """pycox's rule: tensors in give tensors out, and anything else gives arrays."""
        if self.numpy is None:
            return not isinstance(first_leaf(input), Tensor | PackedSequence)
        return self.numpy


@dataclass(frozen=True)
class OwnTimes:
    """An argument that is no time, one for all subjects, or a column with one each."""

    name: str
    times: np.ndarray | None = None

    @property
    def lengths(self) -> dict[str, int]:
        return (
            {self.name: len(self.times)} if self.times is not None and self.times.ndim > 1 else {}
        )

    def __getitem__(self, rows: slice) -> np.ndarray | None:
        return self.times[rows] if self.times is not None and self.times.ndim > 1 else self.times


class Inference(ABC):
    """A subclass supplies `net` and `_batches`."""

    _sub = 1

    if TYPE_CHECKING:

        @property
        def net(self) -> HazardNet: ...

    @property
    def prediction_times(self) -> np.ndarray:
        """The default times of every curve: the cuts, and more between them."""
        return self._grid.dense_times.copy()

    @property
    def _grid(self) -> Grid:
        return self.net.grid

    @property
    def _net_device(self) -> torch.device:
        return next(self.net.parameters()).device

    @abstractmethod
    def _batches(self, input: Inputs, run: RunOptions) -> Iterator[TupleTree]:
        """The input as the net takes it, on its device."""

    def _logits(self, batch: TupleTree, size: int, nodes: int) -> Iterator[Tensor]:
        """Those of `size` subjects at a time."""
        return (self.net.predict(*chunk)[..., :nodes] for chunk in split(batch, size))

    def _times(self, times: Vector | None, name: str = "times") -> np.ndarray:
        if times is None:
            return self.prediction_times
        at = validation.numbers(times, name)
        validation.refuse(np.isnan(at), f"`{name}` is missing", "Give real times.", **{name: at})
        warn_if_far(self._grid, at, "requested times")
        return at

    def _own_times(self, times: Vector | None, input: Inputs, name: str) -> OwnTimes:
        if times is None:
            return OwnTimes(name)
        validation.same_order(input, times)
        at = self._times(times, name)
        validation.non_negative(at, name)
        return OwnTimes(name, at[:, None] if np.ndim(times) else at)

    def _ask(
        self,
        question: Question,
        input: Inputs,
        run: RunOptions,
        *,
        answers: int = 1,
        lengths: dict[str, int] | None = None,
        reads: Iterable[np.ndarray | None] = (),
    ) -> Values:
        """Join the answers of all chunks.

        `answers` is their number for one subject, and `lengths` names the arguments that must
        have as many rows as the input. If the question `reads` only some times, the curves need
        go no further.
        """
        lengths = lengths or {}
        numpy = run.wants_numpy(input)
        device = torch.device("cpu") if numpy or run.to_cpu else self._net_device
        parts = []
        loose = []
        done = 0
        with torch.no_grad(), evaluating(self.net.modules() if run.eval_ else []):
            for curves in self._curves(input, run, answers, self._cells_for(reads)):
                rows = slice(done, done + len(curves))
                done = rows.stop
                if all(done <= length for length in lengths.values()):
                    part = question(curves, rows)
                    loose.append(moved(part, device))
                if len(loose) == LOOSE_PARTS:
                    parts.append(torch.cat(loose))
                    loose.clear()
        validation.same_length(input=done, **lengths)
        joined = torch.cat(parts + loose)
        return joined.numpy() if numpy else joined

    def _cells_for(self, reads: Iterable[np.ndarray | None]) -> int:
        grid = self._grid
        last = [times.max(initial=0) for times in reads if times is not None]
        return int(min(grid.position(np.array(last)).max() + 1, grid.cells)) if last else grid.cells

    def _curves(self, input: Inputs, run: RunOptions, answers: int, cells: int) -> Iterator[Curves]:
        grid = self._grid
        size = self._chunk_size(answers, cells)
        for batch in self._batches(input, run):
            for logits in self._logits(batch, size, 2 * cells + 1):
                if not logits.sum().isfinite():
                    raise FloatingPointError(
                        "The net's output is not finite. Check for huge features or diverged "
                        "weights."
                    )
                yield Curves(logits, grid, self._sub)

    def _chunk_size(self, answers: int, cells: int) -> int:
        budget = CHUNK_VALUES.get(self._net_device.type, CHUNK_ELSEWHERE)
        # Members' logits are float32, and short-lived, so several cost as much as one net's curves.
        values = max(self.net.causes * 2 * cells, self.net.logits_per_row // MEMBERS_PER_CURVE)
        return max(1, budget // max(values, answers))
