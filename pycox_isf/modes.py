"""Switch modules to evaluation for a while, and give each its own mode back."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch import nn

_lock = threading.Lock()
_holds: dict[nn.Module, list[int]] = {}  # Module: [holders, the mode to restore].


@contextmanager
def evaluating(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Counts its holders, so one thread's exit cannot turn dropout on under another."""
    held = list(modules)
    with _lock:
        for module in held:
            _holds.setdefault(module, [0, module.training])[0] += 1
            module.training = False
    try:
        yield
    finally:
        with _lock:
            for module in held:
                _holds[module][0] -= 1
                if not _holds[module][0]:
                    module.training = bool(_holds.pop(module)[1])
