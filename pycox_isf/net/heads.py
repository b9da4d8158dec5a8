"""The paper's two parts within an `ISFHead`: the time code PE(t), and the function H."""

import torch
from torch import Tensor, nn

from .kernels import pair_logits
from .kernels.reference import NORM_EPS, in_chunks
from .kernels.step import Operands


class TimeCode(nn.Module):
    """Eq. 12: `PE(t, 2i) = sin(t / base^(2i/d))` and `PE(t, 2i + 1)` its cosine.

    `t` is the position on the grid, scaled so that the whole grid spans `span` radians of the
    fastest sinusoid. A short span gives smooth hazards; `TimeCode(None, 10_000)` is the paper's.

    Arguments:
        span: the radians over the grid; None means one a cell.
        base: the ratio of the fastest frequency to the slowest, roughly.
    """

    def __init__(self, span: float | None = 10.0, base: float = 30.0) -> None:
        super().__init__()
        self.span = span
        self.base = base

    def forward(self, positions: Tensor, cells: int, width: int) -> Tensor:
        """The code [len(positions), width]."""
        clock = positions if self.span is None else positions * (self.span / cells)
        exponents = torch.arange(0, width, 2, device=positions.device).to(positions) / width
        angles = clock[:, None] / self.base**exponents
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


class MLPHead(nn.Module):
    """The stock H, which runs on the fused kernel: Linear, ReLU, Linear.

    The output's bias belongs to `ISFHead`, so that every H starts from the marginal hazard.

    Arguments:
        width: the encoder's output width.
        hidden: the units between the two layers; by default `width`.
        norm: put the paper's LayerNorm and GELU in place of the ReLU.
        causes: the number of competing risks.
    """

    def __init__(
        self, width: int, hidden: int | None = None, norm: bool = False, causes: int = 1
    ) -> None:
        super().__init__()
        self.width = width
        self.hidden = hidden or width
        self.norm = norm
        self.causes = causes
        self.first = nn.Linear(width, self.hidden)
        self.layer_norm = nn.LayerNorm(self.hidden, NORM_EPS) if norm else None
        self.last = nn.Linear(self.hidden, causes, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        hidden = self.first(input)
        if self.layer_norm is None:
            return self.last(hidden.relu())
        return self.last(nn.functional.gelu(self.layer_norm(hidden)))

    def _operands(self, encoded: Tensor, code: Tensor, offsets: Tensor) -> Operands:
        first, norm = self.first, self.layer_norm
        gain, shift = (None, None) if norm is None else (norm.weight, norm.bias)
        return Operands(
            encoded, code, offsets, first.weight, first.bias, self.last.weight, gain, shift
        )


def stock_logits(operands: Operands, encoder_gain: float, window: Tensor | None) -> Tensor:
    """`MLPHead` on every sum of a row and a code; the first layer splits over the sum."""
    encoded, code, offsets, first, first_bias, last, gain, shift = operands
    rows, causes = encoded.shape[0], last.shape[0]
    subjects = nn.functional.linear(encoder_gain * encoded, first, first_bias)
    nodes = nn.functional.linear(code, first)
    # To the kernel, each cause of a subject is one more row.
    subjects = subjects.expand(-1, causes, -1).flatten(0, 1)
    weight = last.expand(rows, -1, -1).flatten(0, 1)
    if window is not None and causes > 1:
        window = window.repeat_interleave(causes, 0)
    logits = pair_logits(subjects, nodes, weight, gain, shift, window)
    return logits.reshape(rows, causes, code.shape[0]) + offsets


def custom_logits(hazard: nn.Module, encoded: Tensor, code: Tensor, causes: int) -> Tensor:
    """Any H on every such sum, as [n, causes, nodes]."""

    def rows(encoded: Tensor) -> Tensor:
        out = hazard((encoded[:, :, None] + code).flatten(0, 2))
        out = out.reshape(*encoded.shape[:2], code.shape[0], -1)
        if out.shape[-1] != causes:
            raise ValueError(f"The head must return {causes} values a row, not {out.shape[-1]}.")
        return (out[:, 0] if encoded.shape[1] == 1 else out.diagonal(0, 1, 3)).mT

    return in_chunks(rows, encoded.shape[1] * code.numel(), encoded)
