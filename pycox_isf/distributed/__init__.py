"""Data-parallel training under `torchrun`: import `DistributedISF` in place of `ISF`."""

from .isf import DistributedISF

__all__ = ["DistributedISF"]
