"""Tables with named columns, from any library that narwhals reads."""

from collections import Counter
from collections.abc import Mapping
from typing import cast

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from .._utils.types import Inputs, Table
from .._utils.validation import as_array

ITEMS_INSPECTED = 8  # Of a list, to tell its rows from several inputs.

type Names = list[str] | tuple[Names, ...] | dict[str, Names] | None
"""A frame's columns; for several inputs, a tuple or dict of those; None without names."""


def as_pandas[Data: Inputs](data: Data) -> Data | pd.DataFrame:
    """Any library's frame as pandas', and a list of frames as a tuple; all else as it is."""
    if isinstance(data, np.ndarray | Tensor | pd.Series | PackedSequence):
        return data
    if isinstance(data, pd.DataFrame):
        return _in_plain_types(data)
    if isinstance(data, Mapping):
        return {name: as_pandas(item) for name, item in data.items()}
    if isinstance(data, list) and not any(map(is_into_dataframe, data[:ITEMS_INSPECTED])):
        return data
    if isinstance(data, tuple | list):
        return tuple(map(as_pandas, data))
    frame: object = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    elif hasattr(data, "column_names") and frame is data:  # An Arrow batch, taken as a stream.
        frame = nw.from_arrow(data, backend="pyarrow")
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else data


def _in_plain_types(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas holds Arrow's decimals and views of text, but can do little with them."""
    arrow = [(k, kind) for k, kind in enumerate(frame.dtypes) if isinstance(kind, pd.ArrowDtype)]
    for place, kind in arrow:
        if kind.name.startswith(("decimal", "string_view")):
            frame = frame.copy(deep=False)
            values = frame.iloc[:, place].array.__arrow_array__().to_pandas().to_numpy()
            frame.isetitem(place, values.astype(float) if "decimal" in kind.name else values)
    return frame


def as_table(X: Table, names: list[str] | None = None) -> pd.DataFrame:
    """X as a frame with text labels, and with just the columns `names`, if these are given."""
    data = as_array(X) if isinstance(X, Tensor) else as_pandas(X)
    named = isinstance(data, pd.DataFrame)
    if not named and (np.ndim(cast(Table, data)) != 2 or hasattr(data, "toarray")):
        raise ValueError("X must be a dense table, with a row per subject and named columns.")
    table = pd.DataFrame(data).infer_objects()
    table = table.set_axis(column_names(table), axis=1)
    if names is None or named:
        return match_columns(table, names)
    if table.shape[1] != len(names):
        raise ValueError(f"X has {table.shape[1]} features, but training had {len(names)}.")
    return table.set_axis(names, axis=1)


def column_names(data: Inputs) -> Names:
    if isinstance(data, pd.DataFrame):
        return [str(name) for name in data.columns]
    if isinstance(data, dict):
        return {key: names for key, item in data.items() if (names := column_names(item))} or None
    if not isinstance(data, tuple):
        return None
    names = tuple(map(column_names, data))
    if not any(names):
        return None
    return names[0] if len(names) == 1 else names


def check_names(found: Names, names: Names) -> None:
    """Raise if the columns of tensors that can no longer be reordered are not those of training."""
    for theirs, ours in zip(_each_frame(found), _each_frame(names), strict=False):
        if theirs != ours:
            raise ValueError(
                f"This loader was made from columns {theirs}, but the model was fitted with "
                f"{ours}. Select those, in that order, before making it."
            )


def _each_frame(names: Names) -> list[list[str]]:
    if isinstance(names, dict):
        names = tuple(names[key] for key in sorted(names))
    if isinstance(names, tuple):
        return [frame for item in names for frame in _each_frame(item)]
    return [names] if names else []


def refuse_repeated(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Columns {repeated} appear more than once. Give each its own name.")


def match_columns(data: Inputs, names: Names) -> Inputs:
    """Frames as pandas', with their columns in the order of training; arrays go by position."""
    data = as_pandas(data)
    found = column_names(data)
    if names is None or found is None or found == names:
        return data
    each = names if isinstance(names, tuple) else (names,)
    inputs = data if isinstance(data, tuple) else (data,)
    if len(inputs) != len(each):
        raise ValueError(f"The model was fitted with {len(each)} inputs, not {len(inputs)}.")
    if isinstance(names, tuple) or isinstance(data, tuple):
        return tuple(match_columns(item, own) for item, own in zip(inputs, each, strict=True))
    if isinstance(names, dict) and isinstance(data, dict):
        return {key: match_columns(item, names.get(key)) for key, item in data.items()}
    if isinstance(names, dict) or isinstance(data, dict):
        raise ValueError(f"The model was fitted with inputs {names}, not {found}.")
    return _select(data, list(map(str, found)), names)


def _select(frame: pd.DataFrame, found: list[str], names: list[str]) -> pd.DataFrame:
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"The model was fitted with columns {missing}, which this frame lacks.")
    refuse_repeated([name for name in found if name in names])
    return frame.iloc[:, [found.index(name) for name in names]]
