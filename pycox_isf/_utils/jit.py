"""How this package compiles and runs numba code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ParamSpec, TypeVar

import numba
import torch

from .forks import Lock

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}  # Not all of it: NaN must reach the loss.

_pool = Lock()  # numba's fallback thread pool aborts when two callers share it.


def jit(
    parallel: bool = False,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    njit = partial(
        numba.njit, parallel=parallel, nogil=True, fastmath=FAST_MATH, error_model="numpy"
    )

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        try:
            return njit(cache=True)(function)
        except RuntimeError:  # No folder is writable, so each process compiles.
            return njit()(function)

    return decorate


@contextmanager
def torchs_threads() -> Iterator[None]:
    """Run parallel numba code on no more threads than torch has."""
    wanted = torch.get_num_threads()
    with _pool.held():
        available = numba.get_num_threads()
        numba.set_num_threads(min(wanted, available))
        try:
            yield
        finally:
            numba.set_num_threads(available)
            if torch.get_num_threads() != wanted:  # Starting numba's pool resets OpenMP's count.
                torch.set_num_threads(wanted)
