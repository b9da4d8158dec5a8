"""How a target remembers its grid, though torchtuples needs it as a tuple of plain arrays.

The facts ride in the metadata of the bounds' dtype, which outlasts indexing and pickling. A tensor
has no metadata, so one made by `torch.from_numpy` is traced to its array by their shared memory.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from torch import Tensor

from .grid import Grid

_arrays_by_address: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


class Memory(NamedTuple):
    cuts: np.ndarray
    subjects_per_weight: float  # Undoes the scaling of weights to mean 1.


def check_memories(memories: Iterable[Memory], grid: Grid) -> None:
    for cuts, _ in memories:
        if not grid.matches(cuts):
            raise ValueError(
                f"The target lies on another grid ({len(cuts)} cuts up to {cuts[-1]:g}) than the "
                f"model ({len(grid.cuts)} up to {grid.end:g}). Make it with the transform that "
                "laid the model's, or with `ISF.label_transform(model.duration_index)`."
            )


def remember(bounds: np.ndarray, memory: Memory) -> np.ndarray:
    """A float32 copy of `bounds` that `recall` knows."""
    marked = bounds.astype(np.dtype(np.float32, metadata=memory._asdict()))
    _arrays_by_address[marked.ctypes.data] = marked
    return marked


def recall(data: object) -> Iterator[Memory]:
    """The memory of every target within nested tuples and lists."""
    if isinstance(data, tuple | list):
        for item in data:
            yield from recall(item)
        return
    if isinstance(data, Tensor):
        data = _arrays_by_address.get(data.untyped_storage().data_ptr())
    metadata = data.dtype.metadata if isinstance(data, np.ndarray) else None
    if metadata and metadata.keys() == set(Memory._fields):
        yield Memory(**metadata)
