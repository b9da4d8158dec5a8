"""A small net trains sooner on one thread: handing its tensors between cores costs more."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from .._utils.threads import one_thread
from ..data.trees import leaves
from ..net.isf_net import ISFNet
from .loaders import Loader, sample_input

SMALL_STEP = 10_000_000  # Multiplications in a batch's forward pass.


@contextmanager
def fitting_threads(net: ISFNet, loader: Loader) -> Iterator[None]:
    small = torch.get_num_threads() > 1 and _has_small_steps(net, loader)
    with one_thread("openmp") if small else nullcontext():
        yield


def _has_small_steps(net: ISFNet, loader: Loader) -> bool:
    """Only on a table of measurements is each weight sure to be used once a row."""
    if any(map(torch.nn.parameter.is_lazy, net.parameters())):
        return False
    rows = getattr(loader, "batch_size", None)
    inputs = leaves(sample_input(loader))
    tables = all(isinstance(x, Tensor) and x.ndim == 2 and x.is_floating_point() for x in inputs)
    per_row = (
        sum(weights.numel() for weights in net.parameters()) + net.logits_per_row * net.head.width
    )
    return bool(net.bias.is_cpu and rows and tables and rows * per_row < SMALL_STEP)
