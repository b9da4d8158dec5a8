"""Run a net over any input in chunks of bounded size, and ask each chunk's curves a question."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from . import checks
from .curves import Curves
from .grid import Grid
from .inputs import split
from .modes import evaluating

CHUNK_VALUES = {"cpu": 2**18, "cuda": 2**24}


class Reader:
    """A subclass supplies `net` and `_batches`."""

    _sub = 1

    if TYPE_CHECKING:

        @property
        def net(self) -> Any: ...

    @property
    def _grid(self) -> Grid:
        if self.net.cuts is None:
            raise ValueError("The model has no grid. Give it `duration_index=labtrans.cuts`.")
        return Grid(self.net.cuts).refine(self._sub)

    @property
    def prediction_times(self) -> np.ndarray:
        """The default times of every curve: the cuts, and more between them."""
        return self._grid.dense_times()

    def _batches(self, input: Any, batch_size: int, num_workers: int) -> Iterator[Any]:
        raise NotImplementedError

    def _logits(self, *input: Any) -> Tensor:
        return self.net.predict(*input)

    def _times(self, times: Any, name: str = "times") -> np.ndarray:
        if times is None:
            return self.prediction_times
        at, grid = checks.numbers(times, name), self._grid
        checks.refuse(np.isnan(at), f"`{name}` is missing", "Give real times.", **{name: at})
        if late := grid.beyond(at).sum():
            checks.warn(
                f"{late} requested times lie past the last cut ({grid.end:g}). Nothing was "
                "learned there, so the curves stay flat."
            )
        return at

    def _given(self, given: Any) -> np.ndarray | None:
        if given is None:
            return None
        at = self._times(given, "given")
        return at[:, None] if np.ndim(given) else at.reshape(())

    def _at_times(self, curve: Callable[..., Tensor], times: Any, *options: Any) -> Any:
        at = self._times(times)
        return self._read(lambda curves, _: curve(curves, at).float(), *options, columns=len(at))

    def _read(
        self,
        answer: Callable[[Curves, Any], Tensor],
        input: Any,
        batch_size: int = 8224,
        numpy: bool | None = None,
        eval_: bool = True,
        to_cpu: bool = False,
        num_workers: int = 0,
        *,
        per_subject: np.ndarray | None = None,
        columns: int = 1,
    ) -> Any:
        """Join `answer(curves, their rows of per_subject)` over chunks of bounded size."""
        grid, parts, done = self._grid, [], 0
        numpy = wants_numpy(input, numpy)
        budget = CHUNK_VALUES.get(next(self.net.parameters()).device.type, 2**22)
        size = max(1, budget // max(2 * grid.cells, columns))
        with torch.no_grad(), evaluating(self.net.modules() if eval_ else []):
            for batch in self._batches(input, batch_size, num_workers):
                for chunk in split(batch, size):
                    logits = self._logits(*chunk)
                    rows = slice(done, done := done + len(logits))
                    part = answer(Curves(_finite(logits), grid, self._sub), _of(per_subject, rows))
                    parts.append(part.cpu() if numpy or to_cpu else part)
        if per_subject is not None and per_subject.ndim:
            checks.same_length(input=range(done), **{"given, starts or y": per_subject})
        return torch.cat(parts).numpy() if numpy else torch.cat(parts)


def wants_numpy(input: Any, numpy: bool | None) -> bool:
    """pycox's rule: tensors in give tensors out, and anything else gives arrays."""
    while isinstance(input, tuple | list) and len(input):
        input = input[0]
    return not torch.is_tensor(input) if numpy is None else numpy


def _of(per_subject: np.ndarray | None, rows: slice) -> np.ndarray | None:
    if per_subject is None or not per_subject.ndim:
        return None if per_subject is None else per_subject.reshape(1)
    if rows.stop > len(per_subject):
        raise ValueError(
            f"Lengths differ: `given`, `starts` or `y` has {len(per_subject)} rows, "
            "and the input has more."
        )
    return per_subject[rows]


def _finite(logits: Tensor) -> Tensor:
    if not logits.sum().isfinite():
        raise FloatingPointError(
            "The net's output is not finite. Check for huge features or diverged weights."
        )
    return logits
