"""How the ranks join, and share values."""

import os
from functools import cache
from typing import TypeVar, cast

import torch
import torch.distributed as dist
from joblib import hash as digest
from torch import Tensor

Value = TypeVar("Value")


def join() -> None:
    if dist.is_initialized():
        return
    if "RANK" not in os.environ:
        raise RuntimeError("Start this script with torchrun, or use ISF for a single process.")
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")


@cache
def host_group() -> dist.ProcessGroup | None:
    """For CPU tensors, which a group that the user made with NCCL alone cannot carry."""
    return None if "gloo" in dist.get_backend_config() else dist.new_group(backend="gloo")


def is_writer() -> bool:
    return dist.get_rank() == 0


def copy_from_writer(*tensors: Tensor) -> None:
    for tensor in tensors:
        dist.broadcast(tensor.data, 0, host_group() if tensor.is_cpu else None)


def gathered(value: Value) -> list[Value]:
    join()
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return cast(list[Value], values)


def agree(value: object) -> bool:
    return len(set(gathered(digest(value)))) == 1


def distinct(value: Value) -> list[Value]:
    """Every rank's value, or just this one if they are all the same."""
    return [value] if agree(value) else gathered(value)
