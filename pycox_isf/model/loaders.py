"""What a loader shows of itself, and a way to look at its first batches without losing them."""

import math
from collections.abc import Iterable, Iterator, Sized
from itertools import chain
from typing import cast

import numpy as np
import torchtuples as tt
from torch.utils.data import DataLoader, Dataset, IterableDataset

from .._utils.types import Inputs
from ..data.frames import Names, as_pandas, column_names
from ..data.trees import leaves, row_count
from ..hazard.memory import recall
from ..hazard.target import Target

type Loader = Iterable[Inputs]


def label(loader: DataLoader, data: Inputs) -> DataLoader:
    """Note on a loader what its tensors no longer show of the `data` that they came from."""
    vars(loader).update(memories=list(recall(data)), names=column_names(as_pandas(data)))
    return loader


def names_in(loader: Loader) -> Names:
    return getattr(loader, "names", None)


def input_names(loader: Loader) -> Names:
    """The columns of the inputs in a loader of `(input, target)` batches."""
    names = names_in(loader)
    return names[0] if isinstance(names, tuple) else None


def memories(loader: Loader) -> list[np.ndarray]:
    """What a loader's targets remember, as far as that shows without running it."""
    if isinstance(loader, ReadAhead):
        return memories(loader.loader) + list(recall(loader.held))
    if isinstance(loader, DataLoader):
        return [*getattr(loader, "memories", []), *recall(_contents(loader.dataset))]
    return list(recall(loader))


def keep_memories(loader: Loader | None) -> None:
    """Workers that are spawned move tensors to shared memory, where they cannot be traced."""
    if isinstance(loader, DataLoader) and loader.num_workers and not hasattr(loader, "memories"):
        vars(loader).update(memories=memories(loader))


def outcomes_in(batch: Inputs) -> int:
    """By the target, since the input may be one subject's bag of patches."""
    _, target = split_pair(batch)
    parts = leaves(tuple(target) if isinstance(target, list) else target)
    return math.prod(np.shape(parts[1])) if Target.fits(parts) else row_count(batch)  # type: ignore[arg-type]


def sample_input(loader: Loader) -> Inputs:
    """Some of a loader's input, or None if that does not show without running it."""
    contents = _contents(loader.dataset) if isinstance(loader, DataLoader) else None
    return contents[0] if isinstance(contents, tuple | list) else None


def batches_in(loader: Loader) -> int | None:
    try:
        return len(cast(Sized, loader))
    except TypeError:  # An iterable loader has no length.
        return None


def split_pair(data: Inputs, name: str = "A batch") -> tuple[Inputs, Inputs]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(
            f"{name} must be a pair `(input, target)`, with the target from `label_transform`."
        )
    input, target = data
    return input, target


class ReadAhead:
    """Holds a loader's first batches until the first epoch, so that a stream loses none."""

    def __init__(self, loader: Loader, max_rows: int, max_bytes: int) -> None:
        self.loader = loader
        self.held: list[Inputs] = []
        self.rest: Iterator[Inputs] | None = iter(loader)
        rows = size = 0
        for batch in self.rest:
            self.held.append(batch)
            rows += outcomes_in(batch)
            size += sum(getattr(leaf, "nbytes", 0) for leaf in leaves(batch))
            if rows >= max_rows or size >= max_bytes:
                break
        else:
            self.rest = iter([])

    def __len__(self) -> int:
        return len(cast(Sized, self.loader))

    def __iter__(self) -> Iterator[Inputs]:
        if self.rest is None:
            return iter(self.loader)
        first_epoch = chain(self.held, self.rest)
        self.held = []
        self.rest = None
        return first_epoch


def _contents(dataset: Dataset) -> object:
    if isinstance(dataset, tt.data.DatasetTuple):
        return dataset.data
    readable = isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
    try:
        return dataset[0] if readable else None
    except TypeError, KeyError, IndexError:  # Its sampler uses keys of another kind.
        return None
