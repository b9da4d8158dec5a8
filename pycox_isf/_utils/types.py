"""Names for the kinds of value that users pass."""

import os
from collections.abc import Mapping, Sequence
from typing import IO

import numpy as np
import pandas as pd
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

type Vector = float | Sequence | np.ndarray | pd.Series | torch.Tensor
"""One column of values, or a single value."""

type Table = pd.DataFrame | np.ndarray | list
"""A row per subject and a column per feature."""

type Inputs = (
    Table | torch.Tensor | PackedSequence | tuple[Inputs, ...] | Mapping[str, Inputs] | DataLoader
)
"""What a net takes: a table, tensor or packed sequence, a tuple or dict of them, or a loader."""

type Values = np.ndarray | torch.Tensor
"""An answer: an array, or a tensor where pycox would give one."""

type Seed = int | np.random.Generator | None
type Device = str | int | torch.device | None
type Path = str | os.PathLike[str]
type File = Path | IO[bytes]
