"""Share work among threads, without numba's pool: that is slow to compile for, and can crash
beside torch's on macOS."""

import ctypes
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Literal

import torch
from threadpoolctl import ThreadpoolController

from .forks import keep_children_serial

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_controller = cache(ThreadpoolController)

# torch's own threads spin between operations, and would take the cores from any others.
_openmp = ctypes.CDLL(torch._C.__file__) if sys.platform == "linux" else None
_on_torchs_threads = getattr(_openmp, "GOMP_parallel", None)


def one_thread(pools: Literal["blas", "openmp"]) -> AbstractContextManager[object]:
    """Limit these pools for a while. `torch.set_num_threads` changes MKL for good."""
    return _controller().select(user_api=pools).limit(limits=1)


def in_parts(work: Callable[[int], None], parts: int) -> None:
    """Call `work(0)`, `work(1)` and so on side by side. It must release the GIL."""
    keep_children_serial()
    if parts == 1:
        work(0)
    elif _on_torchs_threads is None:
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(work, range(parts)))
    else:
        waiting = iter(range(parts))  # OpenMP may give fewer threads than are asked for.
        errors: list[BaseException] = []

        def serve(_: int | None) -> None:
            try:
                for part in waiting:
                    work(part)
            except BaseException as error:  # None can pass through C.
                errors.append(error)

        _on_torchs_threads(_Task(serve), None, parts, 0)
        if errors:
            raise errors[0]
