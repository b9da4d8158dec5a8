"""The hot function in plain torch: its definition, and the oracle for every kernel."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..._utils.tracing import is_transformed

NORM_EPS = 1e-5
CHUNK_ELEMENTS = {"cpu": 2**21, "cuda": 2**27}
CHUNK_ELSEWHERE = 2**24


def pair_logits(
    subjects: Tensor, nodes: Tensor, weight: Tensor, gain: Tensor | None, shift: Tensor | None
) -> Tensor:
    """Return `out[i, k] = sum_j weight[i, j] * act(subjects[i] + nodes[k])[j]`.

    `act` is LayerNorm(gain, shift) then GELU, or ReLU alone where `gain` is None.
    Shapes: `subjects` and `weight` [n, d], `nodes` [m, d], `gain` and `shift` [d], `out` [n, m].
    All but `gain` and `shift` may share a leading axis of members.
    """

    def rows(subjects: Tensor, weight: Tensor) -> Tensor:
        pairs = subjects[..., None, :] + nodes
        if gain is None:
            hidden = pairs.relu()
        else:
            hidden = F.gelu(F.layer_norm(pairs, gain.shape, gain, shift, NORM_EPS))
        return (hidden @ weight[..., None])[..., 0]

    by_row = subjects.transpose(0, -2), weight.transpose(0, -2)
    return in_chunks(rows, nodes.numel(), *by_row).transpose(0, -2)


def in_chunks(function: Callable[..., Tensor], row_cost: int, *tensors: Tensor) -> Tensor:
    """Apply `function` to slices of rows, so that one slice's activations exist at a time."""
    if is_transformed(*tensors):
        return function(*tensors)
    size = max(1, CHUNK_ELEMENTS.get(tensors[0].device.type, CHUNK_ELSEWHERE) // row_cost)
    if len(tensors[0]) <= size:
        return function(*tensors)
    chunks = zip(*(tensor.split(size) for tensor in tensors), strict=True)
    if torch.is_grad_enabled():
        return torch.cat([checkpoint(function, *chunk, use_reentrant=False) for chunk in chunks])
    return torch.cat([function(*chunk) for chunk in chunks])


def differentiable_gradients(
    plain: Callable[..., Tensor], grad: Tensor, *inputs: Tensor | None
) -> list[Tensor | None]:
    """Gradients of the `plain` form, which can be differentiated again, as a kernel's cannot."""
    # Fresh views keep each input's gradient apart where one input was computed from another.
    views = [None if x is None else x.view_as(x) for x in inputs]
    wanted = [x for x in views if x is not None and x.requires_grad]
    found = iter(torch.autograd.grad(plain(*views), wanted, grad, create_graph=True))
    return [next(found) if x is not None and x.requires_grad else None for x in views]
