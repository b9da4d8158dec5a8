"""Where tensors go. Apple's MPS has no float64, so what needs it is computed on the CPU there."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def made_on_the_cpu() -> AbstractContextManager[object]:
    """Set the user's default device aside. Only if there is one, since this slows every call."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


def in_float64(tensor: Tensor) -> Tensor:
    """On its own device if that can hold it, and otherwise on the CPU."""
    return (tensor if has_float64(tensor.device) else tensor.cpu()).double()


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """On the device, in the most precise type that it has."""
    too_precise = tensor.dtype == torch.float64 and not has_float64(device)
    return (tensor.float() if too_precise else tensor).to(device)


def has_float64(device: torch.device) -> bool:
    if device.type == "cpu":
        return True
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except TypeError:
        return False
    return True
