"""Reproducible runs of code that draws from the global generators."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from .forks import Lock

_turn = Lock()  # The generators are shared, so threads take turns.


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch and numpy, then give both their states back."""
    # Reading CUDA's state would start it, whereas a seed waits until something else does.
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with _turn.held(), torch.random.fork_rng(devices, device_type="cuda"), ExitStack() as undo:
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if not devices:
            undo.callback(torch.cuda.manual_seed_all, torch.initial_seed())
        if torch.backends.mps.is_available():
            undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)
        yield
