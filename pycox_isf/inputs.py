"""From data as users hold it to batches of tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchtuples import TupleTree, tuplefy

from .checks import refuse


def as_tree(data: Any) -> TupleTree:
    """A tree of checked tensors of one length. Memory maps stay as they are, unread."""
    tree = tuplefy(_leaves(data))
    lengths = [len(leaf) for leaf in tree.flatten()]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"Inputs and targets have different lengths: {lengths}. Give each one row per subject."
        )
    if not lengths[0]:
        raise ValueError("The data has no rows.")
    return tree


def _leaves(data: Any) -> Any:
    if isinstance(data, tuple) or (isinstance(data, list) and _holds_inputs(data)):
        return TupleTree(_leaves(item) for item in data)
    if isinstance(data, np.memmap):
        return data
    tensor = as_tensor(data)
    if tensor.ndim == 0:
        raise ValueError("Inputs need one row per subject. A tuple stands for several inputs.")
    if not is_finite(tensor):
        bad: Any = ~tensor.detach().isfinite().reshape(len(tensor), -1).cpu().numpy()
        names = np.asarray(getattr(data, "columns", range(bad.shape[1])), dtype=object)
        remedy = "Impute or drop those values; ISFEstimator does so itself."
        refuse(bad.any(1), "A feature is NaN or infinite", remedy, column=names[bad.argmax(1)])
    return tensor


def _holds_inputs(items: list[Any]) -> bool:
    """Whether a list is torchtuples' way to give several inputs, rather than a list of rows."""
    first = items[0] if items else 0
    if isinstance(first, list | tuple):
        return bool(first) and np.ndim(first[0]) > 0
    return isinstance(first, Tensor) or any(np.ndim(item) > 1 for item in items[:8])


def as_tensor(data: Any) -> Tensor:
    if isinstance(data, Tensor):
        return data
    if isinstance(data, pd.DataFrame | pd.Series):
        data = _table_values(data)
    array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
    if array.dtype.kind not in "biuf":
        try:
            array = np.where(pd.isna(array), np.nan, array).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"Features must be a dense array of numbers ({error}).") from None
    reversed_view = any(stride < 0 for stride in array.strides)
    return torch.from_numpy(
        array.copy() if reversed_view else np.require(array, None, ["C", "W", "E"])
    )


def _table_values(table: pd.DataFrame | pd.Series) -> np.ndarray:
    dtypes = pd.DataFrame(table).infer_objects().dtypes
    if text := [name for name, dtype in dtypes.items() if dtype.kind not in "biuf"]:
        raise TypeError(f"Columns {text} are not numeric. Encode them, or use ISFEstimator.")
    if all(dtype.kind in "iu" for dtype in dtypes) and not table.isna().to_numpy().any():
        return table.to_numpy(np.int64)
    return table.to_numpy(np.float64, na_value=np.nan)


def is_finite(tensor: Tensor) -> bool:
    # The sum is quick, and only overflow makes it cry wolf.
    if not tensor.is_floating_point() or np.isfinite(tensor.sum().item()):
        return True
    return bool(tensor.isfinite().all())


def as_batch(data: Any, dtype: torch.dtype, device: torch.device | None = None) -> TupleTree:
    """One batch on the device: floats as `dtype`, integers fit for embeddings."""

    def convert(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return TupleTree(map(convert, item))
        tensor = as_tensor(item)
        if tensor.is_floating_point():
            tensor = tensor.to(dtype)
        elif tensor.dtype not in (torch.uint8, torch.bool):
            tensor = tensor.long()
        if not is_finite(tensor):
            raise ValueError("A batch holds a NaN or infinite value. Impute or drop such values.")
        return tensor.to(device)

    return convert(data if isinstance(data, tuple | list) else (data,))


def row_count(tree: Any) -> int:
    while isinstance(tree, tuple) or (isinstance(tree, list) and _holds_inputs(tree)):
        tree = tree[0]
    return len(tree)


def take(tree: Any, rows: slice | Tensor) -> Any:
    if isinstance(tree, tuple | list):
        return TupleTree([take(item, rows) for item in tree])
    if isinstance(rows, slice):
        return tree[rows]
    if isinstance(tree, Tensor):
        return tree.index_select(0, rows.to(tree.device))
    return tree[rows.numpy()]


def rows_of(data: Any, rows: Any) -> Any:
    """Some rows of an array, frame or tuple of them, by position and in the same form."""
    if isinstance(data, tuple):
        return tuple(rows_of(item, rows) for item in data)
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def split(tree: Any, size: int) -> Iterator[Any]:
    if isinstance(tree, tuple | list) and len({len(leaf) for leaf in tuplefy(tree).flatten()}) > 1:
        yield tree  # A ragged batch, such as tokens with offsets, cannot be cut by rows.
        return
    for start in range(0, row_count(tree), size):
        yield take(tree, slice(start, start + size))


class TreeLoader(DataLoader):
    """Batches by plain indexing, which is several times quicker than a sampler."""

    batch_size: int

    def __init__(self, tree: TupleTree, batch_size: int, shuffle: bool) -> None:
        super().__init__(_Rows(tree), batch_size, shuffle)
        self.tree, self.shuffle = tree, shuffle

    def __iter__(self) -> Any:
        if not self.shuffle:
            return split(self.tree, self.batch_size)
        order = torch.randperm(row_count(self.tree))
        return (take(self.tree, rows) for rows in order.split(self.batch_size))


class _Rows(torch.utils.data.Dataset):
    def __init__(self, tree: TupleTree) -> None:
        self.tree = tree

    def __len__(self) -> int:
        return row_count(self.tree)

    def __getitem__(self, index: Any) -> TupleTree:
        return self.tree.iloc[index]


def column_names(data: Any) -> Any:
    """A frame's columns as text; for several inputs, a tuple of those; or else None."""
    if isinstance(data, tuple):
        names = tuple(map(column_names, data))
        return None if not any(names) else names[0] if len(names) == 1 else names
    return [str(name) for name in data.columns] if isinstance(data, pd.DataFrame) else None


def match_columns(data: Any, names: Any) -> Any:
    """A DataFrame's columns in the order of training; anything else is read by position."""
    found = column_names(data)
    if names is None or found is None or found == names:
        return data
    if isinstance(data, tuple):
        each = names if isinstance(names, tuple) else [names]
        return tuple(match_columns(*pair) for pair in zip(data, each, strict=True))
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"The model was fitted with columns {missing}, which this frame lacks.")
    if repeated := [name for name in names if found.count(name) > 1]:
        raise ValueError(f"Columns {repeated} appear more than once. Give each its own name.")
    return data.iloc[:, [found.index(name) for name in names]]
