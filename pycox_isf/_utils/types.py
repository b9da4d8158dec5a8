"""Names for the kinds of value that users pass."""

import os
from collections.abc import Mapping, Sequence
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

Vector: TypeAlias = float | Sequence | np.ndarray | pd.Series | torch.Tensor
"""One column of values, or a single value."""

Table: TypeAlias = pd.DataFrame | np.ndarray | list
"""A row per subject and a column per feature."""

Inputs: TypeAlias = (
    Table
    | torch.Tensor
    | PackedSequence
    | tuple["Inputs", ...]
    | Mapping[str, "Inputs"]
    | DataLoader
)
"""What a net takes: a table, tensor or packed sequence, a tuple or dict of them, or a loader."""

Values: TypeAlias = np.ndarray | torch.Tensor
"""An answer: an array, or a tensor where pycox would give one."""

Seed: TypeAlias = int | np.random.Generator | None
Device: TypeAlias = str | int | torch.device | None
Path: TypeAlias = str | os.PathLike[str]
File: TypeAlias = Path | IO[bytes]
