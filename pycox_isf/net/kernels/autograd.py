"""What the kernels share: their operands and their place in autograd."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from .reference import differentiable_gradients, pair_logits


class Operands(NamedTuple):
    """Contiguous, and float32 but for the window. `norm` stacks the gain and the shift.

    `nodes` is [members, m, d]. The others hold the rows of one member after those of another.
    """

    subjects: Tensor
    nodes: Tensor
    weight: Tensor
    norm: Tensor | None
    window: Tensor


class Gradients(NamedTuple):
    subjects: Tensor
    nodes: Tensor
    weight: Tensor
    norm: Tensor | None = None


class Kernel(Protocol):
    def forward(self, operands: Operands) -> Tensor: ...

    def backward(self, operands: Operands, grad: Tensor) -> Gradients: ...


class _Context(Protocol):
    kernel: Kernel
    operands: Operands
    saved_tensors: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...


class PairLogits(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: _Context,
        kernel: Kernel,
        window: Tensor,
        subjects: Tensor,
        nodes: Tensor,
        weight: Tensor,
        gain: Tensor | None,
        shift: Tensor | None,
    ) -> Tensor:
        ctx.save_for_backward(subjects, nodes, weight, gain, shift)
        norm = None
        if gain is not None and shift is not None:  # Every sum of centred rows is centred too.
            subjects = _centred(subjects)
            nodes = _centred(nodes)
            norm = torch.stack([gain, shift])
        by_member = nodes.reshape(-1, *nodes.shape[-2:]).contiguous()
        ctx.kernel = kernel
        ctx.operands = Operands(_rows(subjects), by_member, _rows(weight), norm, _rows(window))
        return kernel.forward(ctx.operands).view(*subjects.shape[:-1], nodes.shape[-2])

    @staticmethod
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        subjects, nodes, *_ = inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, *differentiable_gradients(pair_logits, grad, *inputs)
        found = ctx.kernel.backward(ctx.operands, _rows(grad))
        dsubjects = found.subjects.view_as(subjects)
        dnodes = found.nodes.view_as(nodes)
        dweight = found.weight.view_as(subjects)
        if found.norm is None:
            return None, None, dsubjects, dnodes, dweight, None, None
        return None, None, _centred(dsubjects), _centred(dnodes), dweight, *found.norm


def _rows(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2).contiguous()


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(-1, keepdim=True)
