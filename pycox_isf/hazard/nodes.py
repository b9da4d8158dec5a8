"""Simpson's nodes. A grid of K cells has 2K + 1, and each holds a rate on its own *piece*."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._utils.tracing import is_transformed


@lru_cache(256)
def edge_positions(nodes: int) -> np.ndarray:
    """The positions 0, 1/6, 5/6, 7/6, ..., K that bound the nodes' pieces: Simpson's weights."""
    index = np.arange(nodes + 1)
    return ((3 * index - 1 - index % 2) / 6).clip(0, nodes // 2)


def piece_edges(nodes: int, like: Tensor) -> Tensor:
    make = _edges.__wrapped__ if is_transformed(like) else _edges
    return make(nodes, like.dtype, like.device)


@lru_cache(256)
@torch.inference_mode(False)
def _edges(nodes: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(edge_positions.__wrapped__(nodes), dtype=dtype, device=device)


def piece_of(positions: Tensor, edges: Tensor) -> Tensor:
    return torch.searchsorted(edges[1:-1], positions.clone(memory_format=torch.contiguous_format))


def across_cuts(by_cell: np.ndarray) -> np.ndarray:
    """The harmonic mean of the cells on each side of every cut: under twice the smaller one."""
    padded = np.r_[by_cell[0], by_cell, by_cell[-1]]
    return 2 / (1 / padded[:-1] + 1 / padded[1:])


def with_middles(at_cuts: np.ndarray, integrals: np.ndarray) -> np.ndarray:
    """Rates at all nodes: those given at the cuts, and middles that give each cell its integral."""
    nodes = np.empty(2 * len(integrals) + 1)
    nodes[::2] = at_cuts
    nodes[1::2] = (6 * integrals - at_cuts[:-1] - at_cuts[1:]) / 4
    return nodes


def refine_nodes(rates: Tensor, sub: int) -> Tensor:
    """Positive rates [rows, nodes] on `sub` times as many cells, with each cell's integral kept."""
    size = (rates.shape[1] - 1) * sub + 1
    (straight,) = F.interpolate(rates[None], size, mode="linear", align_corners=True)
    inner = straight[:, :-1].unflatten(1, (-1, 2 * sub))[..., 1:]
    starts = rates[:, :-1:2]
    ends = starts + rates[:, 2::2]
    wanted = sub * (ends + 4 * rates[:, 1::2]) - ends
    found = 4 * inner[..., ::2].sum(-1) + 2 * inner[..., 1::2].sum(-1)
    cells = torch.cat([starts[..., None], inner * (wanted / found)[..., None]], -1)
    return torch.cat([cells.flatten(1), rates[:, -1:]], 1)
