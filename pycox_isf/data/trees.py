"""The rows of inputs that nest: tuples and dicts of arrays, frames, tensors and sequences."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeGuard, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torchtuples import TupleTree

from .._utils.types import Inputs
from .frames import ITEMS_INSPECTED, as_pandas

Rows = slice | np.ndarray | Tensor


def is_several(data: object) -> TypeGuard[tuple | list]:
    """Whether `data` holds several inputs, as torchtuples takes them, rather than rows."""
    if not isinstance(data, list):
        return isinstance(data, tuple) and not isinstance(data, PackedSequence)
    first = data[0] if data else None
    if isinstance(first, Tensor | Mapping | PackedSequence):
        return True
    if isinstance(first, list | tuple):
        return bool(first) and (is_several(first[0]) or np.ndim(first[0]) > 0)
    return any(np.ndim(item) > 1 for item in data[:ITEMS_INSPECTED])


def mapped(function: Callable[[Inputs], Inputs], data: Inputs) -> Inputs:
    """`data` with `function` applied to each leaf."""
    if isinstance(data, Tensor):  # The usual case, which each step meets several times.
        return function(data)
    if is_several(data):
        return TupleTree([mapped(function, item) for item in data])
    if isinstance(data, Mapping):
        return {name: mapped(function, item) for name, item in data.items()}
    return function(data)


def leaves(data: Inputs) -> list[Inputs]:
    found: list[Inputs] = []
    mapped(found.append, data)
    return found


def first_leaf(data: Inputs) -> Inputs:
    return next(iter(leaves(data)), [])


def row_count(data: Inputs) -> int:
    leaf = first_leaf(data)
    return int(leaf.batch_sizes[0]) if isinstance(leaf, PackedSequence) else len(as_pandas(leaf))


def take(data: Inputs, rows: Rows) -> Inputs:
    """Some rows, by position and in the same form."""
    return mapped(lambda leaf: _take(leaf, rows), data)


def split(data: Inputs, size: int) -> Iterator[Inputs]:
    """Runs of `size` rows. A ragged batch, such as tokens with offsets, stays whole."""
    lengths = set(map(row_count, leaves(data)))
    if len(lengths) > 1 or 0 < max(lengths) <= size:
        yield data
        return
    for start in range(0, lengths.pop(), size):
        yield take(data, slice(start, start + size))


def with_values(packed: PackedSequence, values: Tensor) -> PackedSequence:
    """The same sequences with other values, and on their device."""
    orders = (order if order is None else order.to(values.device) for order in packed[2:])
    return PackedSequence(values, packed.batch_sizes, *orders)


def _take(leaf: Inputs, rows: Rows) -> Inputs:
    if isinstance(leaf, PackedSequence):
        return _take_sequences(leaf, rows)
    if isinstance(rows, Tensor):
        if isinstance(leaf, Tensor):
            return leaf.index_select(0, rows.to(leaf.device))  # Quicker than indexing.
        rows = rows.numpy()
    if isinstance(leaf, list):
        return [leaf[row] for row in np.arange(len(leaf))[rows]]
    return cast(np.ndarray, getattr(leaf, "iloc", leaf))[rows]


def _take_sequences(packed: PackedSequence, rows: Rows) -> PackedSequence:
    """Pack the places of these rows' steps, so that the other rows are never padded or copied."""
    sizes = packed.batch_sizes
    order = packed.unsorted_indices
    ranks = (torch.arange(row_count(packed), device="cpu") if order is None else order.cpu())[rows]
    places = (sizes.cumsum(0) - sizes)[:, None] + ranks
    lengths = (ranks < sizes[:, None]).sum(0)
    chosen = pack_padded_sequence(places, lengths, enforce_sorted=False)
    return with_values(chosen, packed.data[chosen.data])
