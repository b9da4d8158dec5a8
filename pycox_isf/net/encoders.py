"""Encoders for tables."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .dropout import _QuickDropout
from .isf_head import WIDTH


class TabularEncoder(nn.Module):
    """An MLP on standardised columns, with periodic embeddings of the first `embedded` ones.

    An embedding is the sine and cosine of learned multiples of a column (Gorishniy et al., 2022),
    which lets the net find thresholds and bends that a plain MLP is slow to learn.

    Arguments:
        in_features: the number of columns.
        out_features: the width of the encoding.
        hidden: the units of each hidden layer.
        embedded: how many leading columns get an embedding.
        frequencies: the multiples of each such column.
        spread: the deviation with which the multiples are first drawn.
        dropout: the share of hidden units dropped in training.
        clip: inputs are first squeezed softly into (-clip, clip), unless it is None.

    >>> TabularEncoder(5, embedded=3)(torch.zeros(2, 5)).shape
    torch.Size([2, 32])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int = WIDTH,
        hidden: Sequence[int] = (128,),
        embedded: int = 0,
        frequencies: int = 8,
        spread: float = 1.0,
        dropout: float = 0.3,
        clip: float | None = 3.0,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.hidden = list(hidden)
        self.embedded = embedded
        self.frequencies = frequencies
        self.spread = spread
        self.dropout = dropout
        self.clip = clip
        self.multiples = nn.Parameter(spread * torch.randn(frequencies, embedded))
        layers: list[nn.Module] = []
        for inputs, units in pairwise([in_features + 2 * embedded * frequencies, *hidden]):
            layers += [nn.Linear(inputs, units), nn.ReLU(), _QuickDropout(dropout)]
        self.layers = nn.Sequential(*layers, nn.Linear(hidden[-1], out_features))

    def forward(self, x: Tensor) -> Tensor:
        if self.clip is not None:
            x = softly_limited(x, self.clip)
        if self.embedded:
            angles = (x[:, None, : self.embedded] * self.multiples).flatten(1)
            scale = self.frequencies**-0.5  # So that an embedding weighs as much as its column.
            x = torch.cat([x, scale * angles.sin(), scale * angles.cos()], 1)
        return self.layers(x)


def softly_limited(values: Tensor, limit: float) -> Tensor:
    return values * (1 + (values / limit).square()).rsqrt()
