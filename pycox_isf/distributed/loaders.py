"""Loaders that keep the ranks in step."""

from collections.abc import Iterator
from typing import cast

import torch
import torch.distributed as dist
from torch.nn.utils.rnn import PackedSequence
from torchtuples import TupleTree

from .._utils.types import Inputs
from .._utils.validation import as_array
from ..data.tensors import TreeLoader
from ..data.trees import leaves, row_count, take
from ..model.loaders import Loader, batches_in
from . import ranks

COMPARED_ROWS = 1000


class Divided(TreeLoader):
    """This rank's part of each batch of rows that all ranks hold."""

    def __iter__(self) -> Iterator[TupleTree]:  # type: ignore[override]
        rows = row_count(self.tree)
        order = (torch.randperm if self.shuffle else torch.arange)(rows, device="cpu")
        if self.shuffle:
            ranks.copy_from_writer(order)
        own = slice(dist.get_rank(), None, dist.get_world_size())
        parts = (batch[own] for batch in order.split(self.batch_size))
        return (take(self.tree, part) for part in parts if len(part))


class Lockstep:
    """Steps until every rank's loader ends; one that has ended repeats a batch at no weight."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.share = 0.0  # This rank's, of the rows of the current step.
        self.lengths = ranks.gathered(batches_in(loader))

    def __len__(self) -> int:
        if None in self.lengths:
            raise TypeError("An iterable loader has no length.")
        return max(cast(list[int], self.lengths))

    def __iter__(self) -> Iterator[Inputs]:
        batches = iter(self.loader)
        latest = None
        while True:
            batch = next(batches, None)
            rows = 0 if batch is None else row_count(batch)
            latest = latest if batch is None else batch
            counts = torch.tensor([rows, latest is None], device="cpu")
            dist.all_reduce(counts, group=ranks.group("cpu"))
            all_rows, empty_ranks = counts.tolist()
            if empty_ranks:
                raise ValueError("A rank has no rows to train on. Use fewer ranks.")
            if not all_rows:
                return
            self.share = rows / all_rows
            yield latest


def all_ranks_hold(tree: TupleTree) -> bool:
    rows = row_count(tree)
    sample = leaves(take(tree, slice(None, None, rows // COMPARED_ROWS + 1)))
    arrays = [
        as_array(leaf.data if isinstance(leaf, PackedSequence) else leaf).copy() for leaf in sample
    ]
    return ranks.agree((rows, arrays))
