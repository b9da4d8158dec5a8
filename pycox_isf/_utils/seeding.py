"""Reproducible runs of code that draws from the global generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .forks import Lock

_turn = Lock()  # The generators are shared, so threads take turns.


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch and numpy, then give both their states back."""
    # Reading a GPU's state would start CUDA, whereas a seed waits until something else does.
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with _turn.held(), torch.random.fork_rng(devices):
        users_seed = torch.initial_seed()
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
            if not devices:
                torch.cuda.manual_seed_all(users_seed)
