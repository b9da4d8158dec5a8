"""numba's decorator, with this package's settings."""

from collections.abc import Callable
from typing import Any

import numba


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
