"""What the kernels share: their operands and their place in autograd."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from .reference import differentiable_gradients


class Gradients(NamedTuple):
    by_subject: Tensor  # Those of `subjects`, stacked on those of `weight`.
    shared: Tensor  # Those of `nodes`, then a row for the gain and a row for the shift.


class Operands(NamedTuple):
    """Contiguous, and float32 but for the window. `norm` stacks the gain and shift, or is empty."""

    subjects: Tensor
    nodes: Tensor
    weight: Tensor
    norm: Tensor
    window: Tensor

    def new_logits(self) -> Tensor:
        return self.subjects.new_zeros(len(self.subjects), len(self.nodes))

    def new_gradients(self) -> Gradients:
        rows, width = self.subjects.shape
        zeros = self.subjects.new_zeros
        return Gradients(zeros(2, rows, width), zeros(len(self.nodes) + 2, width))


class Kernel(Protocol):
    def forward(self, operands: Operands) -> Tensor: ...

    def backward(self, operands: Operands, grad: Tensor) -> Gradients: ...


class _Context(Protocol):
    kernel: Kernel
    operands: Operands
    saved_tensors: tuple[Tensor | None, ...]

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
        if gain is None or shift is None:
            norm = subjects.new_empty(0, subjects.shape[1])
        else:  # Every sum of centred rows is centred too.
            subjects = _centred(subjects)
            nodes = _centred(nodes)
            norm = torch.stack([gain, shift])
        operands = subjects, nodes, weight, norm, window
        ctx.kernel = kernel
        ctx.operands = Operands(*(operand.detach().contiguous() for operand in operands))
        return kernel.forward(ctx.operands)

    @staticmethod
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, *differentiable_gradients(grad, *inputs)
        by_subject, shared = ctx.kernel.backward(ctx.operands, grad.detach().contiguous())
        dsubjects, dweight = by_subject
        dnodes = shared[:-2]
        if not len(ctx.operands.norm):
            return None, None, dsubjects, dnodes, dweight, None, None
        dgain, dshift = shared[-2:]
        return None, None, _centred(dsubjects), _centred(dnodes), dweight, dgain, dshift


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(1, keepdim=True)
