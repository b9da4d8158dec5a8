"""What a forked child must not inherit: locks that other threads held, and their thread pools."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

import torch


def in_child(reset: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(after_in_child=reset)


@cache
def keep_children_serial() -> None:
    """Call once torch may have started its threads: a forked child would wait for them for ever."""
    in_child(lambda: torch.set_num_threads(1))


class Lock:
    """A re-entrant lock that is free again in a forked child."""

    def __init__(self) -> None:
        self._renew()
        in_child(self._renew)

    def held(self) -> AbstractContextManager[bool]:
        return self._lock

    def _renew(self) -> None:
        self._lock = threading.RLock()
