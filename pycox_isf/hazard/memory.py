"""How a target remembers its grid, though torchtuples needs it as a tuple of plain arrays.

The cuts ride in the metadata of the bounds' dtype, which outlasts indexing and pickling. A tensor
has no metadata, so one made by `torch.from_numpy` is traced to its array by their shared memory.
"""

from collections.abc import Iterable, Iterator
from weakref import WeakValueDictionary

import numpy as np
from torch import Tensor

from .grid import Grid

_arrays_by_address: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def check_memories(memories: Iterable[np.ndarray], grid: Grid) -> None:
    for cuts in memories:
        if not grid.matches(cuts):
            raise ValueError(
                f"The target lies on another grid ({len(cuts)} cuts up to {cuts[-1]:g}) than the "
                f"model ({len(grid.cuts)} up to {grid.end:g}). Make it with the transform that "
                "laid the model's, or with `ISF.label_transform(model.duration_index)`."
            )


def remember(bounds: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """A float32 copy of `bounds` that `recall` knows."""
    marked = bounds.astype(np.dtype(np.float32, metadata={"cuts": cuts}))
    _arrays_by_address[marked.ctypes.data] = marked
    return marked


def recall(data: object) -> Iterator[np.ndarray]:
    """The cuts of every target within nested tuples and lists."""
    if isinstance(data, tuple | list):
        for item in data:
            yield from recall(item)
        return
    if isinstance(data, Tensor):
        data = _arrays_by_address.get(data.untyped_storage().data_ptr())
    metadata = data.dtype.metadata if isinstance(data, np.ndarray) else None
    if metadata and "cuts" in metadata:
        yield metadata["cuts"]
