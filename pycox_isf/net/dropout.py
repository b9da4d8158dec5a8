"""The dropout of our own encoders. Saved files hold its class's name."""

import math

import torch
from torch import Tensor, nn

BYTE_VALUES = 256
BYTES_PER_WORD = 8


class _QuickDropout(nn.Dropout):
    """Dropout with `p` rounded to 256ths: a random byte a unit is nine times quicker on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu:
            return super().forward(input)
        dropped = min(round(BYTE_VALUES * self.p), BYTE_VALUES - 1)
        if not (self.training and dropped):
            return input
        words = input.new_empty(math.ceil(input.numel() / BYTES_PER_WORD), dtype=torch.int64)
        words.random_(torch.iinfo(torch.int64).min, None)
        draws = words.view(torch.uint8)[: input.numel()].view(input.shape).to(input.dtype)
        kept = draws.sub_(dropped - 1).clamp_(0, 1)
        return input * kept.mul_(BYTE_VALUES / (BYTE_VALUES - dropped))
