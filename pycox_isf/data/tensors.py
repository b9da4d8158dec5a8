"""From data as users hold it to batches of tensors."""

import math
from collections.abc import Iterator
from typing import TypeGuard, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchtuples import TupleTree, tuplefy

from .._utils.types import Inputs
from .._utils.validation import as_array, refuse, same_order
from .frames import ITEMS_INSPECTED, as_pandas

NUMERIC_KINDS = "biuf"


def is_several(data: object) -> TypeGuard[tuple | list]:
    """Whether `data` holds several inputs, as torchtuples takes them, rather than rows."""
    if not isinstance(data, list):
        return isinstance(data, tuple)
    first = data[0] if data else None
    if isinstance(first, list | tuple):
        return bool(first) and (is_several(first[0]) or np.ndim(first[0]) > 0)
    return isinstance(first, Tensor) or any(np.ndim(item) > 1 for item in data[:ITEMS_INSPECTED])


def first_leaf(data: Inputs) -> Inputs:
    while is_several(data) and len(data):
        data = data[0]
    return data


def row_count(data: Inputs) -> int:
    return len(as_pandas(first_leaf(data)))


def take(data: Inputs, rows: slice | np.ndarray | Tensor) -> Inputs:
    """Some rows of an array, tensor, frame or tuple of them, by position and in the same form."""
    if is_several(data):
        return TupleTree([take(item, rows) for item in data])
    if isinstance(rows, Tensor):
        if isinstance(data, Tensor):
            return data.index_select(0, rows.to(data.device))  # Quicker than indexing.
        rows = rows.numpy()
    indexable = getattr(data, "iloc", data)
    return cast(np.ndarray, indexable)[rows]


def split(data: Inputs, size: int) -> Iterator[Inputs]:
    """Runs of `size` rows. A ragged batch, such as tokens with offsets, stays whole."""
    if is_several(data) and len({len(leaf) for leaf in tuplefy(data).flatten()}) > 1:
        yield data
        return
    for start in range(0, row_count(data), size):
        yield take(data, slice(start, start + size))


def as_tree(data: Inputs) -> TupleTree:
    """A tree of checked tensors of one length. Memory maps stay as they are, unread."""
    data = as_pandas(data)
    same_order(data)
    tree = tuplefy(_checked(data))
    lengths = [len(leaf) for leaf in tree.flatten()]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"Inputs and targets have different lengths: {lengths}. Give each one row per subject."
        )
    if not lengths[0]:
        raise ValueError("The data has no rows.")
    return tree


def as_matrix(table: pd.DataFrame) -> np.ndarray:
    """A numeric table as a checked float64 array."""
    (values,) = as_tree(table)
    return np.asarray(values, float)


def as_tensor(data: Inputs) -> Tensor:
    if isinstance(data, Tensor):
        return data
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        data = _table_values(data)
    array = as_array(data)
    if array.dtype.kind not in NUMERIC_KINDS:
        try:
            array = array.astype(object).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"Features must be a dense array of numbers ({error}).") from None
    if any(stride < 0 for stride in array.strides):  # torch takes no reversed view.
        array = array.copy()
    return torch.from_numpy(np.require(array, requirements=["C", "W", "E"]))


def as_batch(
    data: Inputs, dtype: torch.dtype, device: torch.device | None = None, checked: bool = False
) -> TupleTree:
    """One batch on the device: floats as `dtype`, integers fit for embeddings."""

    def convert(item: Inputs) -> TupleTree | Tensor:
        if isinstance(item, tuple | list):
            return TupleTree(map(convert, item))
        tensor = as_tensor(item)
        if tensor.is_floating_point():
            tensor = tensor.to(dtype)
        elif tensor.dtype not in (torch.uint8, torch.bool):
            tensor = tensor.long()
        if not (checked or _is_finite(tensor)):
            raise ValueError("A batch holds a NaN or infinite value. Impute or drop such values.")
        return tensor.to(device)

    return convert(data if isinstance(data, tuple | list) else (data,))


class TreeLoader(DataLoader):
    """Batches by plain indexing, which is several times quicker than a sampler."""

    batch_size: int

    def __init__(self, tree: TupleTree, batch_size: int, shuffle: bool) -> None:
        super().__init__(_Rows(tree), batch_size, shuffle)
        self.tree = tree
        self.shuffle = shuffle
        self.checked = all(map(torch.is_tensor, tree.flatten()))  # A memory map is not yet read.

    def __iter__(self) -> Iterator[TupleTree]:  # type: ignore[override]
        if not self.shuffle:
            return split(self.tree, self.batch_size)
        order = torch.randperm(row_count(self.tree))
        return (take(self.tree, rows) for rows in order.split(self.batch_size))


class _Rows(Dataset):
    def __init__(self, tree: TupleTree) -> None:
        self.tree = tree

    def __len__(self) -> int:
        return row_count(self.tree)

    def __getitem__(self, index: int | slice | list[int]) -> TupleTree:
        return self.tree.iloc[index]


def _checked(data: Inputs) -> TupleTree | Tensor | np.memmap:
    if is_several(data):
        return TupleTree(_checked(item) for item in data)
    if isinstance(data, np.memmap):
        return data
    tensor = as_tensor(data)
    if tensor.ndim == 0:
        raise ValueError("Inputs need one row per subject. A tuple stands for several inputs.")
    if not _is_finite(tensor):
        bad = (~tensor.detach().isfinite()).reshape(len(tensor), -1).cpu().numpy()
        names = np.asarray(getattr(data, "columns", range(bad.shape[1])), dtype=object)
        refuse(
            np.asarray(bad.any(axis=1)),
            "A feature is NaN or infinite",
            "Impute or drop those values; ISFEstimator does so itself.",
            column=names[bad.argmax(axis=1)],
        )
    return tensor


def _table_values(table: pd.DataFrame | pd.Series) -> np.ndarray:
    dtypes = pd.DataFrame(table).infer_objects().dtypes
    if text := [name for name, dtype in dtypes.items() if dtype.kind not in NUMERIC_KINDS]:
        raise TypeError(f"Columns {text} are not numeric. Encode them, or use ISFEstimator.")
    if all(dtype.kind in "iu" for dtype in dtypes) and not table.isna().to_numpy().any():
        return table.to_numpy(np.int64)
    return table.to_numpy(np.float64, na_value=np.nan)


def _is_finite(tensor: Tensor) -> bool:
    # The sum is quick, and only overflow makes it cry wolf.
    if not tensor.is_floating_point() or math.isfinite(tensor.sum().item()):
        return True
    return bool(tensor.isfinite().all())
