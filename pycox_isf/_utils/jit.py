"""How this package compiles numba code."""

from collections.abc import Callable
from functools import partial

import numba

FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}  # Not all of it: NaN must reach the loss.


def jit[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    njit = partial(
        numba.njit, nogil=True, fastmath=FAST_MATH, error_model="numpy", no_cfunc_wrapper=True
    )
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # No folder is writable, so each process compiles.
        return njit()(function)
