"""How this package compiles and runs numba code."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import torch

_pool = threading.Lock()  # numba's fallback thread pool aborts when two callers share it.


def jit(parallel: bool = False) -> Callable[[Callable[..., Any]], Any]:
    # Not the whole of fastmath: NaN must reach the loss.
    flags = {"reassoc", "contract", "arcp", "nsz"}
    options: Any = {"parallel": parallel, "nogil": True, "fastmath": flags, "error_model": "numpy"}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # No folder is writable, so each process compiles.
            return numba.njit(**options)(function)

    return decorate


@contextmanager
def torchs_threads() -> Iterator[None]:
    """Run parallel numba code on no more threads than torch has."""
    wanted = torch.get_num_threads()
    with _pool:
        available = numba.get_num_threads()
        numba.set_num_threads(min(wanted, available))
        try:
            yield
        finally:
            numba.set_num_threads(available)
            if torch.get_num_threads() != wanted:  # Starting numba's pool resets OpenMP's count.
                torch.set_num_threads(wanted)
