"""The one hot function, and the choice of who computes it."""

import importlib
import os

import torch
from torch import Tensor

from ..._utils.tracing import is_transformed
from . import cpu, reference
from .autograd import Kernel, PairLogits


def pair_logits(
    subjects: Tensor,
    nodes: Tensor,
    weight: Tensor,
    gain: Tensor | None = None,
    shift: Tensor | None = None,
    window: Tensor | None = None,
) -> Tensor:
    """`reference.pair_logits`, through a kernel where there is one.

    `window` [n, 2] holds each row's first node and the one past its last. The caller promises to
    read nothing outside it, and a kernel leaves zeros there.
    """
    inputs = subjects, nodes, weight, gain, shift
    kernel = None if is_transformed(subjects, weight) else _kernel_for(subjects)
    if kernel is None:
        return reference.pair_logits(*inputs)
    if window is None:
        window = subjects.new_zeros(*subjects.shape[:-1], 2, dtype=torch.int64)
        window[..., 1] = nodes.shape[-2]
    # Kernels work in float32, also under autocast.
    return PairLogits.apply(kernel, window, *(x if x is None else x.float() for x in inputs))


def _kernel_for(tensor: Tensor) -> Kernel | None:
    if tensor.dtype == torch.float64:
        return None
    if tensor.is_cpu:
        return cpu
    if tensor.is_cuda and os.environ.get("PYCOX_ISF_TRITON") == "1":
        return importlib.import_module(".cuda", __name__)
    return None
