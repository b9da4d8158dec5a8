"""Tables with named columns."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from .._utils.types import Inputs, Table

Names: TypeAlias = list[str] | tuple["Names", ...] | None
"""A frame's columns; for several inputs, a tuple of those; None where there are no names."""


def as_table(X: Table, names: list[str] | None = None) -> pd.DataFrame:
    """X as a frame with text labels, and with just the columns `names`, if these are given."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        elif np.ndim(X) != 2 or hasattr(X, "toarray"):
            raise ValueError("X must be a dense table, with a row per subject and named columns.")
    table = pd.DataFrame(X).infer_objects()
    table = table.set_axis(column_names(table), axis=1)
    if names is None or isinstance(X, pd.DataFrame):
        return match_columns(table, names)
    if table.shape[1] != len(names):
        raise ValueError(f"X has {table.shape[1]} features, but training had {len(names)}.")
    return table.set_axis(names, axis=1)


def column_names(data: Inputs) -> Names:
    if isinstance(data, pd.DataFrame):
        return [str(name) for name in data.columns]
    if not isinstance(data, tuple):
        return None
    names = tuple(map(column_names, data))
    if not any(names):
        return None
    return names[0] if len(names) == 1 else names


def match_columns(data: Inputs, names: Names) -> Inputs:
    """A frame's columns in the order of training; anything else is read by position."""
    found = column_names(data)
    if names is None or found is None or found == names:
        return data
    if isinstance(data, tuple):
        each = names if isinstance(names, tuple) else [names]
        return tuple(match_columns(item, own) for item, own in zip(data, each, strict=True))
    if isinstance(names, tuple) or isinstance(found, tuple):
        raise ValueError(f"The model was fitted with {len(names)} inputs. Pass them as a tuple.")
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"The model was fitted with columns {missing}, which this frame lacks.")
    if repeated := [name for name in names if found.count(name) > 1]:
        raise ValueError(f"Columns {repeated} appear more than once. Give each its own name.")
    return pd.DataFrame(data).iloc[:, [found.index(name) for name in names]]
