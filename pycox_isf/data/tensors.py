"""From data as users hold it to batches of tensors."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader, Dataset
from torchtuples import TupleTree

from .._utils.types import Inputs
from .._utils.validation import as_array, refuse, same_order
from .frames import as_pandas
from .trees import is_several, leaves, mapped, row_count, split, take, with_values

NUMERIC_KINDS = "biuf"


def as_tree(data: Inputs) -> TupleTree:
    """A tree of checked tensors of one length. Memory maps stay as they are, unread."""
    data = as_pandas(data)
    same_order(data)
    tree = cast(TupleTree, mapped(_checked, data if is_several(data) else (data,)))
    lengths = [row_count(leaf) for leaf in leaves(tree)]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"Inputs and targets have different lengths: {lengths}. Give each one row per subject."
        )
    if not any(lengths):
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
    try:
        array = as_array(data)
    except ValueError:
        raise ValueError(
            "The rows of an input differ in length. Pad them, or pack them as a PackedSequence."
        ) from None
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

    def convert(leaf: Inputs) -> Inputs:
        if isinstance(leaf, PackedSequence):
            return with_values(leaf, cast(Tensor, convert(leaf.data)))
        tensor = as_tensor(leaf)
        if tensor.is_floating_point():
            tensor = tensor.to(dtype)
        elif tensor.dtype not in (torch.uint8, torch.bool):
            tensor = tensor.long()
        if not (checked or _is_finite(tensor)):
            raise ValueError("A batch holds a NaN or infinite value. Impute or drop such values.")
        return tensor.to(device)

    def walk(item: Inputs) -> Inputs:
        # A loader gives its tuples as lists, so here no list is a list of rows.
        if isinstance(item, list) or is_several(item):
            return TupleTree([walk(part) for part in item])
        return mapped(convert, item)

    batch = walk(data)
    return batch if isinstance(batch, TupleTree) else TupleTree([batch])


class TreeLoader(DataLoader):
    """Batches by plain indexing, which is several times quicker than a sampler."""

    batch_size: int

    def __init__(self, tree: TupleTree, batch_size: int, shuffle: bool) -> None:
        super().__init__(TreeRows(*tree), batch_size, shuffle)
        self.tree = tree
        self.shuffle = shuffle
        self.checked = not any(isinstance(leaf, np.memmap) for leaf in leaves(tree))

    def __iter__(self) -> Iterator[TupleTree]:  # type: ignore[override]
        if not self.shuffle:
            return split(self.tree, self.batch_size)
        order = torch.randperm(row_count(self.tree), device="cpu")
        return (take(self.tree, rows) for rows in order.split(self.batch_size))


class TreeRows(Dataset):
    """A data set that gives a whole batch for a list of rows, as torchtuples' does."""

    def __init__(self, *inputs: Inputs) -> None:
        self.tree = TupleTree(inputs)

    def __len__(self) -> int:
        return row_count(self.tree)

    def __getitem__(self, index: int | slice | list[int]) -> Inputs:
        return take(self.tree, index if isinstance(index, slice) else np.atleast_1d(index))


def _checked(data: Inputs) -> Inputs:
    if isinstance(data, np.memmap):
        return data
    if isinstance(data, PackedSequence):
        return with_values(data, cast(Tensor, _checked(data.data)))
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
