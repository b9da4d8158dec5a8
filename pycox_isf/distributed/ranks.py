"""How the ranks join, and share values."""

import os
from functools import cache
from typing import cast

import torch
import torch.distributed as dist
from joblib import hash as digest
from torch import Tensor

from .._utils.types import Device


def join() -> None:
    if dist.is_initialized():
        return
    if "RANK" not in os.environ:
        raise RuntimeError("Start this script with torchrun, or use ISF for a single process.")
    dist.init_process_group("gloo")


def own_device(device: Device) -> Device:
    """This rank's GPU, unless another device is named."""
    if device in (None, "cuda", torch.device("cuda")) and torch.cuda.is_available():
        device = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
        torch.cuda.set_device(device)
    return device


@cache
def group(device_type: str) -> dist.ProcessGroup | None:
    """The group that carries such tensors; None is the default one, perhaps the user's."""
    backend = "nccl" if device_type == "cuda" and dist.is_nccl_available() else "gloo"
    if backend in dist.get_backend_config():
        return None
    return cast(dist.ProcessGroup, dist.new_group(backend=backend))


def is_writer() -> bool:
    return dist.get_rank() == 0


def copy_from_writer(*tensors: Tensor) -> None:
    for tensor in tensors:
        dist.broadcast(tensor.data, 0, group(tensor.device.type))


def gathered[Value](value: Value) -> list[Value]:
    join()
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value, group("cpu"))
    return values


def agree(value: object) -> bool:
    return len(set(gathered(digest(value)))) == 1


def distinct[Value](value: Value) -> list[Value]:
    """Every rank's value, or just this one if they are all the same."""
    return [value] if agree(value) else gathered(value)
