"""How this package compiles numba code."""

from collections.abc import Callable
from functools import partial

import numba

FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}  # Not all of it: NaN must reach the loss.

njit = partial(
    numba.njit, nogil=True, fastmath=FAST_MATH, error_model="numpy", no_cfunc_wrapper=True
)


def jit[**P, Result](function: Callable[P, Result], **options: bool) -> Callable[P, Result]:
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so each process compiles.
        return njit(**options)(function)


def lean[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """For a function that makes no array. Without reference counts it compiles much sooner."""
    return jit(function, _nrt=False)


def inner[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """The same for one that only compiled code calls, and so needs no wrapper."""
    return njit(no_cpython_wrapper=True, _nrt=False)(function)
