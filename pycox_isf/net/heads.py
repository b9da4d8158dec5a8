"""The two parts that follow the encoder: the time code PE(t) and the head H."""

import torch
from torch import Tensor, nn

from .kernels import pair_logits
from .kernels.reference import NORM_EPS, in_chunks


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
    """The stock head, which runs on the fused kernel: Linear, ReLU, Linear.

    The output's bias belongs to `ISFNet`, so that every head starts from the marginal hazard.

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

    def _pairs(self, encoded: Tensor, code: Tensor, window: Tensor | None) -> Tensor:
        """`forward` on every sum of a row and a code; the first layer splits over the sum."""
        subjects = self.first(encoded)
        nodes = nn.functional.linear(code, self.first.weight)
        gain = None if self.layer_norm is None else self.layer_norm.weight
        shift = None if self.layer_norm is None else self.layer_norm.bias
        weight = self.last.weight.expand(encoded.shape[0], -1, -1).flatten(0, 1)
        if self.causes > 1:  # To the kernel, each cause of a subject is one more row.
            subjects = subjects.repeat_interleave(self.causes, 0)
            window = None if window is None else window.repeat_interleave(self.causes, 0)
        logits = pair_logits(subjects, nodes, weight, gain, shift, window)
        return logits.reshape(encoded.shape[0], self.causes, code.shape[0])


def apply_head(head: nn.Module, encoded: Tensor, code: Tensor, window: Tensor | None) -> Tensor:
    """`head(encoded[i] + code[k])` for every pair, as [n, outputs, nodes]."""
    if type(head) is MLPHead:
        return head._pairs(encoded, code, window)

    def rows(encoded: Tensor) -> Tensor:
        out = head((encoded[:, None] + code).flatten(0, 1))
        return out.reshape(encoded.shape[0], code.shape[0], -1).mT

    return in_chunks(rows, code.numel(), encoded)
