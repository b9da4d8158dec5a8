"""`pair_logits` on the CPU, without the subjects x nodes x width tensor."""

import functools
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from ..._utils.threads import in_parts
from . import loops
from .autograd import Gradients, Operands
from .blocks import in_blocks

PARALLEL_FROM = 4_000_000  # Elements; below this, waking a thread costs more than it saves.


def forward(operands: Operands) -> Tensor:
    out = operands.subjects.new_zeros(len(operands.subjects), operands.nodes.shape[1])
    loop: Callable[..., None] = loops.gelu_forward
    if operands.norm is None:
        loop = loops.relu_forward
        operands = operands._replace(nodes=torch.from_numpy(in_blocks(operands.nodes.numpy())))
    _launch(loop, operands, parts_for(operands.subjects.numel() * out.shape[1]), [out], by_part=[])
    return out


def backward(operands: Operands, grad: Tensor) -> Gradients:
    subjects, nodes, _, norm, _ = operands
    parts = parts_for(subjects.numel() * nodes.shape[1])
    dsubjects = torch.zeros_like(subjects)
    dweight = torch.zeros_like(subjects)
    # Each thread adds to its own copy of what the rows share.
    copies = [
        shared.new_zeros(parts, *shared.shape) for shared in (nodes, norm) if shared is not None
    ]
    loop = loops.relu_backward if norm is None else loops.gelu_backward
    _launch(loop, operands, parts, [grad, dsubjects, dweight], copies)
    dnodes, *dnorm = (functools.reduce(Tensor.add_, own.unbind()) for own in copies)
    return Gradients(dsubjects, dnodes, dweight, *dnorm)


def parts_for(elements: int) -> int:
    return torch.get_num_threads() if elements >= PARALLEL_FROM else 1


def _launch(
    loop: Callable[..., None],
    operands: Operands,
    parts: int,
    others: list[Tensor],
    by_part: list[Tensor],
) -> None:
    """The first of the `others` is [rows, nodes]."""
    *inputs, window = (tensor.numpy() for tensor in operands if tensor is not None)
    window = np.minimum(np.maximum(window, 0), others[0].shape[1])
    edges = divide(window, parts)
    arrays = [window.view(loops.Index), *inputs, *(tensor.numpy() for tensor in others)]
    copies = [tensor.numpy() for tensor in by_part]

    def work(part: int) -> None:
        loop(edges[part], edges[part + 1], *arrays, *(own[part] for own in copies))

    in_parts(work, parts)


def divide(window: np.ndarray, parts: int) -> np.ndarray:
    """The edges of runs of rows with equal work; interleaved rows would share cache lines."""
    inner: Iterable[int] = []
    if parts > 1:
        done = (window[:, 1] - window[:, 0]).cumsum()
        inner = np.searchsorted(done, done[-1] * np.arange(1, parts) / parts)
    return np.array([0, *inner, len(window)], loops.Index)
