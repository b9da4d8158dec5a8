"""What the kernels share: their operands and their place in autograd.

A kernel module takes contiguous float32 operands `a, b, w, norm, window`, where `norm` stacks the
gain and shift or is empty. Its `forward` returns the logits. Its `backward` also takes their
gradient, and returns d/da stacked on d/dw, and d/db with two more rows for d/dgain and d/dshift.
"""

from typing import Any

import torch
from torch import Tensor

from .reference import differentiable_gradients


class PairLogits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Any, window: Tensor, *inputs: Any) -> Tensor:
        ctx.save_for_backward(*inputs)
        a, b, w, gain, shift = inputs
        if gain is None:
            operands = a, b, w, a.new_empty(0, a.shape[1]), window
        else:  # Every sum of centred rows is centred too.
            operands = _centred(a), _centred(b), w, torch.stack([gain, shift]), window
        ctx.kernel, ctx.operands = kernel, [x.detach().contiguous() for x in operands]
        return kernel.forward(*ctx.operands)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, *differentiable_gradients(grad, *inputs)
        (da, dw), shared = ctx.kernel.backward(*ctx.operands, grad.detach().contiguous())
        if inputs[-1] is None:
            return None, None, da, shared[:-2], dw, None, None
        return None, None, _centred(da), _centred(shared[:-2]), dw, shared[-2], shared[-1]


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(1, keepdim=True)
