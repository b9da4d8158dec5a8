"""What the kernels share: their operands and their place in autograd."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from .reference import differentiable_gradients


class Gradients(NamedTuple):
    by_subject: Tensor  # Those of `subjects`, stacked on those of `weight`.
    shared: Tensor  # For each member: those of `nodes`, then a row each for the gain and the shift.


class Operands(NamedTuple):
    """Contiguous, and float32 but for the window. `norm` stacks the gain and shift, or is empty.

    `nodes` is [members, m, d]. The others hold the rows of one member after those of another.
    """

    subjects: Tensor
    nodes: Tensor
    weight: Tensor
    norm: Tensor
    window: Tensor

    def new_logits(self) -> Tensor:
        return self.subjects.new_zeros(len(self.subjects), self.nodes.shape[1])

    def new_gradients(self) -> Gradients:
        members, nodes, width = self.nodes.shape
        zeros = self.subjects.new_zeros
        return Gradients(zeros(2, len(self.subjects), width), zeros(members, nodes + 2, width))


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
            norm = subjects.new_empty(0, subjects.shape[-1])
        else:  # Every sum of centred rows is centred too.
            subjects = _centred(subjects)
            nodes = _centred(nodes)
            norm = torch.stack([gain, shift])
        by_member = nodes.reshape(-1, *nodes.shape[-2:])
        operands = _rows(subjects), by_member, _rows(weight), norm, _rows(window)
        ctx.kernel = kernel
        ctx.operands = Operands(*(operand.detach().contiguous() for operand in operands))
        return kernel.forward(ctx.operands).unflatten(0, subjects.shape[:-1])

    @staticmethod
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, *differentiable_gradients(grad, *inputs)
        by_subject, shared = ctx.kernel.backward(ctx.operands, _rows(grad.detach()).contiguous())
        dsubjects, dweight = by_subject.unflatten(1, grad.shape[:-1])
        dnodes = shared[:, :-2].reshape(*grad.shape[:-2], grad.shape[-1], -1)
        if not len(ctx.operands.norm):
            return None, None, dsubjects, dnodes, dweight, None, None
        dgain, dshift = shared[:, -2:].sum(0)
        return None, None, _centred(dsubjects), _centred(dnodes), dweight, dgain, dshift


def _rows(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2)


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(-1, keepdim=True)
