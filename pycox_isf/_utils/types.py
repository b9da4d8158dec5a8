"""Names for the kinds of value that users pass."""

import os
from collections.abc import Sequence
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
import torch

Vector: TypeAlias = float | Sequence | np.ndarray | pd.Series | torch.Tensor
"""One column of values, or a single value."""

Table: TypeAlias = pd.DataFrame | np.ndarray | list
"""A row per subject and a column per feature."""

Inputs: TypeAlias = Table | torch.Tensor | tuple["Inputs", ...] | torch.utils.data.DataLoader
"""What a net takes: a table or tensor, a tuple of them, or a loader of batches."""

Values: TypeAlias = np.ndarray | torch.Tensor
"""An answer: an array, or a tensor where pycox would give one."""

Seed: TypeAlias = int | np.random.Generator | None
Device: TypeAlias = str | int | torch.device | None
Path: TypeAlias = str | os.PathLike[str]
File: TypeAlias = Path | IO[bytes]
