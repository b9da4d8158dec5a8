"""How each library gives its curves. Every reader returns [subjects, ..., times]."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from .._utils.types import Inputs
from .._utils.validation import as_array
from ..data.frames import as_pandas
from ..data.tensors import as_batch, as_tree
from ..data.trees import split
from .curve_frames import interpolate

CHUNK_ROWS = 4096  # Other libraries give a value for every training time.


def at_any_time(predict: Callable[..., pd.DataFrame], X: Inputs, times: np.ndarray) -> np.ndarray:
    return predict(X, times=times).to_numpy(float).T


def incidence_at_any_time(
    predict: Callable[..., np.ndarray], X: Inputs, times: np.ndarray
) -> np.ndarray:
    return np.moveaxis(as_array(predict(X, times=times)).astype(float), -1, 0)


def from_lifelines(
    predict: Callable[..., pd.DataFrame], X: Inputs, times: np.ndarray
) -> np.ndarray:
    """A stratified model gives its subjects stratum by stratum."""
    table = pd.DataFrame(as_pandas(X)).reset_index(drop=True)
    return predict(table, times=times)[table.index].to_numpy(float).T


def at_own_times(
    predict: Callable[[Inputs], pd.DataFrame], float32: bool, X: Inputs, times: np.ndarray
) -> np.ndarray:
    parts = split(_as_float32(X) if float32 else as_pandas(X), CHUNK_ROWS)
    return np.hstack([interpolate(predict(part), times[:, None]) for part in parts]).T


def incidence_at_cuts(
    predict: Callable[[Inputs], np.ndarray], cuts: np.ndarray, X: Inputs, times: np.ndarray
) -> np.ndarray:
    """pycox's DeepHit."""
    spared = (pd.DataFrame(1 - own, cuts) for own in predict(_as_float32(X)))
    return 1 - np.stack([interpolate(own, times[:, None]).T for own in spared], 1)


def from_step_functions(
    predict: Callable[[Inputs], np.ndarray], X: Inputs, times: np.ndarray
) -> np.ndarray:
    parts = split(as_pandas(X), CHUNK_ROWS)
    return np.hstack([_read_steps(predict(part), times) for part in parts]).T


def _read_steps(steps: np.ndarray, times: np.ndarray) -> np.ndarray:
    own = steps[0].x
    _, last = steps[0].domain
    after = np.searchsorted(own, times)
    around = own[np.r_[after - 1, after].clip(0, len(own) - 1)]
    read = np.union1d(around, times[(times > own[-1]) & (times <= last)])  # Ours have a tail.
    return interpolate(
        pd.DataFrame(np.column_stack([s(read) for s in steps]), read), times[:, None]
    )


def _as_float32(X: Inputs) -> Inputs:
    """pycox's own models take nothing else."""
    return as_batch(as_tree(X), torch.float32).to_numpy().val_if_single()
