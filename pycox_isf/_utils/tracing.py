"""Whether torch is watching a call, so that it must be plain torch and read no values."""

import torch
from torch import Tensor


def is_transformed(*tensors: Tensor) -> bool:
    """By export, compile, trace or `torch.func`."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or any(torch.func.debug_unwrap(tensor) is not tensor for tensor in tensors)
    )


def can_read(*tensors: Tensor) -> bool:
    """Whether code may branch on their values. On a GPU, asking would stall."""
    return tensors[0].is_cpu and not is_transformed(*tensors)
