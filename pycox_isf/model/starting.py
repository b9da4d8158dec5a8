"""What a fit learns from its loader before the first step: the targets' grid, and some targets."""

from collections.abc import Iterable, Iterator, Sized
from itertools import chain
from typing import TypeAlias, cast

import torch
import torchtuples as tt
from torch.utils.data import DataLoader, Dataset, IterableDataset
from torchtuples import TupleTree

from .._utils.types import Inputs
from ..data.tensors import TreeLoader, as_batch, row_count
from ..hazard.memory import Memory, recall
from ..hazard.target import Target

ENOUGH_ROWS = 100_000  # To find the marginal hazard.
MAX_HELD_BYTES = 2**28

Loader: TypeAlias = Iterable[Inputs]


def memories(loader: Loader | None) -> list[Memory]:
    """What a loader's targets remember, as far as that shows without running it."""
    if isinstance(loader, ReadAhead):
        return memories(loader.loader) + list(recall(loader.held))
    if isinstance(loader, DataLoader):
        return [*getattr(loader, "memories", []), *recall(_contents(loader.dataset))]
    return list(recall(loader))


def first_targets(loader: Loader) -> tuple[Loader, TupleTree]:
    """A loader that stands in for this one, and as many of its targets as are at hand."""
    if isinstance(loader, TreeLoader):
        _, target = loader.tree
        return loader, survival_part(as_batch(target, torch.float32))
    ahead = ReadAhead(loader)
    if not ahead.held:
        raise ValueError("The loader gives no batches.")
    parts = [survival_part(as_batch(split_pair(batch)[1], torch.float32)) for batch in ahead.held]
    if not Target.fits(parts[0]):
        return ahead, parts[0]
    return ahead, TupleTree(
        torch.cat(column) for column in zip(*(p[:3] for p in parts), strict=True)
    )


def batches_in(loader: Loader) -> int | None:
    try:
        return len(cast(Sized, loader))
    except TypeError:  # An iterable loader has no length.
        return None


def survival_part(target: TupleTree) -> TupleTree:
    """ISF's own target, where a custom loss nests it as in `(y, x)`."""
    while isinstance(target[0], tuple):
        target = target[0]
    return target


def split_pair(data: Inputs, name: str = "A batch") -> tuple[Inputs, Inputs]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(
            f"{name} must be a pair `(input, target)`, with the target from `label_transform`."
        )
    input, target = data
    return input, target


class ReadAhead:
    """Holds a loader's first batches until the first epoch, so that a stream loses none."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.held: list[Inputs] = []
        self.rest: Iterator[Inputs] | None = iter(loader)
        rows = size = 0
        for batch in self.rest:
            self.held.append(batch)
            rows += row_count(batch)
            size += sum(getattr(leaf, "nbytes", 0) for leaf in tt.tuplefy(batch).flatten())
            if rows >= ENOUGH_ROWS or size >= MAX_HELD_BYTES:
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
    except (TypeError, KeyError, IndexError):  # Its sampler uses keys of another kind.
        return None
