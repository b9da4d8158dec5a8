"""The stock head's loss as one node of autograd, whose gradients are found on the way."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ..._utils.threads import in_parts
from ...hazard.nodes import edge_positions
from ...hazard.target import Target
from . import step_loops
from .blocks import BLOCK, in_blocks
from .cpu import divide, parts_for
from .loops import Index, f32
from .reference import differentiable_gradients

WORK_LAYERS = 7
SERIAL_PRODUCT = 2**18  # Multiplications up to which OpenBLAS keeps to one thread.


class Operands(NamedTuple):
    """What the loss is differentiated in. `encoded` is [rows, causes or 1, width]."""

    encoded: Tensor
    code: Tensor
    offsets: Tensor
    first: Tensor
    first_bias: Tensor
    last: Tensor
    gain: Tensor | None
    shift: Tensor | None


class Task(NamedTuple):
    """The loss is `factor` times the weighted sum over rows, as `plain` defines it."""

    target: Target
    factor: float
    encoder_gain: float
    learning: bool
    plain: Callable[..., Tensor]


class _Context(Protocol):
    plain: Callable[..., Tensor]
    gradients: list[np.ndarray]
    saved_tensors: tuple[Tensor | None, ...]

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...


class FusedLoss(torch.autograd.Function):
    """A diverged net shows in its loss, as in torch, and in no warning of numpy's."""

    @staticmethod
    @np.errstate(all="ignore")
    def forward(ctx: _Context, task: Task, *operands: Tensor) -> Tensor:
        arrays = [tensor.numpy() for tensor in operands if tensor is not None]
        encoded, code, offsets, first, first_bias, last, *norm = arrays
        rows = encoded.reshape(-1, encoded.shape[-1])
        scaled = first * f32(task.encoder_gain)
        a = (_product(rows, scaled.T) + first_bias).reshape(*encoded.shape[:2], len(first))
        b = _product(code, first.T)
        if norm:
            loss, gradients = _gelu(task, a, b, last, offsets, np.stack(norm))
        else:
            loss, gradients = _relu(task, a, b, last, offsets)
        if task.learning:
            da, db, dlast, doffsets, *dnorm = gradients
            da = da.reshape(len(rows), len(first))
            dfirst = _product(db.T, code) + f32(task.encoder_gain) * _product(da.T, rows)
            dencoded = _product(da, scaled).reshape(encoded.shape)
            ctx.gradients = [
                dencoded,
                _product(db, first),
                doffsets,
                dfirst,
                da.sum(0),
                dlast,
                *dnorm,
            ]
            ctx.plain = task.plain
            ctx.save_for_backward(*operands)
        return torch.from_numpy(np.array(loss, f32))

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return None, *differentiable_gradients(ctx.plain, grad, *ctx.saved_tensors)
        factor = f32(grad.item())
        gradients = [torch.from_numpy(factor * gradient) for gradient in ctx.gradients]
        return None, *gradients, *[None] * (len(Operands._fields) - len(gradients))


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """numpy is quicker to call, but on large matrices its threads would spin against torch's."""
    if left.size * right.shape[1] <= SERIAL_PRODUCT:
        return left @ right
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


def _relu(
    task: Task, a: np.ndarray, b: np.ndarray, w: np.ndarray, offsets: np.ndarray
) -> tuple[float, Sequence[np.ndarray]]:
    nodes, width = b.shape
    causes = len(w)
    padded = nodes + -nodes % BLOCK
    blocks = in_blocks(b)
    padded_offsets = np.zeros((causes, padded), f32)
    padded_offsets[:, :nodes] = offsets
    da = np.zeros((len(a), causes, width), f32)
    inputs = [a, blocks, np.ascontiguousarray(w), padded_offsets, da]
    shapes = (causes, *blocks.shape), (causes, padded), (WORK_LAYERS, causes, padded)
    loss, (db, doffsets, _) = _run(step_loops.relu_step, task, nodes, inputs, shapes)
    if not task.learning:
        return loss, []
    db = db.swapaxes(2, 3).reshape(causes, padded, width)[:, :nodes]
    dw = np.einsum("icj,icj->cj", a, da) + np.einsum("kj,ckj->cj", b, db)  # ReLU is homogeneous.
    da *= w
    db = db * w[:, None]
    if causes > a.shape[1]:
        da = da.sum(1, keepdims=True)
    return loss, [da, db.sum(0), dw, doffsets[:, :nodes]]


def _gelu(
    task: Task, a: np.ndarray, b: np.ndarray, w: np.ndarray, offsets: np.ndarray, norm: np.ndarray
) -> tuple[float, Sequence[np.ndarray]]:
    da = np.zeros_like(a)
    shapes = b.shape, offsets.shape, (WORK_LAYERS, *offsets.shape), w.shape, norm.shape
    inputs = [_centred(a), _centred(b), *map(np.ascontiguousarray, (w, offsets)), norm, da]
    loss, (db, doffsets, _, dw, dnorm, _) = _run(
        step_loops.gelu_step, task, len(b), inputs, [*shapes, (3, b.shape[1])]
    )
    return loss, [_centred(da), _centred(db), dw, doffsets, *dnorm]


def _run(
    loop: Callable[..., float],
    task: Task,
    nodes: int,
    arrays: list[np.ndarray],
    shapes: Sequence[tuple[int, ...]],
) -> tuple[float, list[np.ndarray]]:
    """Each thread has arrays of these `shapes` to itself, which are then summed."""
    bounds, events, *given = (part.float().contiguous().numpy() for part in task.target.parts)
    weights = given[0] * f32(task.factor) if given else np.full(len(events), task.factor, f32)
    parts = parts_for(arrays[0].size * nodes)
    rows = divide(bounds[:, ::2] + [0, 1], parts) if parts > 1 else (0, len(bounds))
    own = [[np.zeros(shape, f32) for shape in shapes] for _ in range(parts)]
    losses = [0.0] * parts

    def work(part: int) -> None:
        settings = Index(rows[part]), Index(rows[part + 1]), task.learning, _edges(nodes)
        losses[part] = loop(*settings, bounds, events, weights, *arrays, *own[part])

    in_parts(work, parts)
    return sum(losses), [sum(others, start=first) for first, *others in zip(*own, strict=True)]


@lru_cache(256)
def _edges(nodes: int) -> np.ndarray:
    """Pieces past the last have no length."""
    return np.pad(edge_positions(nodes), (0, BLOCK), "edge").astype(f32)


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(-1, keepdims=True)
