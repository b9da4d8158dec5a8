"""Switch modules to evaluation for a while, and give each its own mode back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import nn

from .forks import Lock


@dataclass(slots=True)
class _Hold:
    was_training: bool
    holders: int = 0


_lock = Lock()
_holds: dict[nn.Module, _Hold] = {}


@contextmanager
def evaluating(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Counts its holders, so one thread's exit cannot turn dropout on under another."""
    held = list(modules)
    with _lock.held():
        for module in held:
            _holds.setdefault(module, _Hold(module.training)).holders += 1
            module.training = False
    try:
        yield
    finally:
        with _lock.held():
            for module in held:
                _holds[module].holders -= 1
                if not _holds[module].holders:
                    module.training = _holds.pop(module).was_training
