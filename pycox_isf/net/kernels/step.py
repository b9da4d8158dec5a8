"""The fused steps: a loss and its gradients in one pass, for the stock head and the estimator."""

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
    """The loss is `factor` times the weighted sum over rows. Only `learning` needs gradients."""

    target: Target
    factor: float
    learning: bool


class _Context(Protocol):
    plain: Callable[..., Tensor]
    gradients: list[np.ndarray]
    saved_tensors: tuple[Tensor | None, ...]

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...


class FusedLoss(torch.autograd.Function):
    """A diverged net shows in its loss, as in torch, and in no warning of numpy's."""

    @staticmethod
    @np.errstate(all="ignore")
    def forward(
        ctx: _Context, task: Task, gain: float, plain: Callable[..., Tensor], *operands: Tensor
    ) -> Tensor:
        """`gain` multiplies the encodings, and `plain` is the same loss in torch."""
        arrays = [tensor.numpy() for tensor in operands if tensor is not None]
        encoded, code, offsets, first, first_bias, last, *norm = arrays
        rows = encoded.reshape(-1, encoded.shape[-1])
        scaled = first * f32(gain)
        a = (_product(rows, scaled.T) + first_bias).reshape(*encoded.shape[:2], len(first))
        b = _product(code, first.T)
        if norm:
            loss, gradients = _gelu(task, a, b, last, offsets, np.stack(norm))
        else:
            loss, gradients = _relu(task, a, b, last, offsets)
        if task.learning:
            da, db, dlast, doffsets, *dnorm = gradients
            da = da.reshape(len(rows), len(first))
            dfirst = _product(db.T, code) + f32(gain) * _product(da.T, rows)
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
            ctx.plain = plain
            ctx.save_for_backward(*operands)
        return torch.from_numpy(np.array(loss, f32))

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return None, None, None, *differentiable_gradients(ctx.plain, grad, *ctx.saved_tensors)
        factor = f32(grad.item())
        gradients = [torch.from_numpy(factor * gradient) for gradient in ctx.gradients]
        return None, None, None, *gradients, *[None] * (len(Operands._fields) - len(gradients))


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """numpy is quicker to call, but on large matrices its threads would spin against torch's."""
    if left.size * right.shape[1] <= SERIAL_PRODUCT:
        return left @ right
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


def of_log_rates(
    logs: Tensor, target: Target, floors: Tensor, learning: bool
) -> tuple[Tensor, Tensor]:
    """`step_loops.log_rates_step`: the rows' log-likelihoods, and a gradient in place of `logs`."""
    logs = logs.contiguous()
    terms = logs.new_empty(len(logs))
    parts = target.bounds, target.events, target.row_weights, logs, floors, terms
    arrays = [part.float().contiguous().numpy() for part in parts]
    arrays.append(np.zeros((WORK_LAYERS, *logs.shape[1:]), f32))
    step_loops.log_rates_step(learning, _edges(logs.shape[-1]), *arrays)
    return terms, logs


def of_members(
    heads: Sequence[Tensor], log_marginal: Tensor, shifts: Tensor, target: Target, floors: Tensor
) -> list[Tensor]:
    """The gradients of the estimator's nets' mean losses, in their `heads`: `a`, `b` and `w`.

    Those and the `shifts` have a leading axis of members, whose rows the target runs through.
    """
    a, b, w, shift = (tensor.detach().contiguous().numpy() for tensor in (*heads, shifts))
    members, rows, _ = a.shape
    a = a[:, :, None]
    by_row = (tensor.numpy() for tensor in (target.bounds, target.events, floors))
    bounds, events, floor = (part.reshape(members, rows, *part.shape[1:]) for part in by_row)
    weights = np.full(rows, 1 / rows, f32)
    blocks = in_blocks(b)
    offsets = _padded(log_marginal.numpy())
    da = np.zeros((members, rows, *w.shape[1:]), f32)
    db = np.zeros((members, len(offsets), *blocks.shape[1:]), f32)
    settings = Index(0), Index(rows), True, _edges(b.shape[1])
    parts = min(parts_for(a.size * b.shape[1]), members)

    def work(part: int) -> None:
        scratch = np.zeros((WORK_LAYERS + 1, *offsets.shape), f32)
        for k in range(part, members, parts):
            given = (
                bounds[k],
                events[k],
                weights,
                a[k],
                blocks[k],
                w[k],
                offsets,
                shift[k],
                floor[k],
            )
            step_loops.relu_step(*settings, *given, da[k], db[k], scratch[0], scratch[1:])

    in_parts(work, parts)
    da, db, dw = _through_last_layer(a, b, w, da, db)
    return list(map(torch.from_numpy, [da[:, :, 0], db, dw]))


def _relu(
    task: Task, a: np.ndarray, b: np.ndarray, w: np.ndarray, offsets: np.ndarray
) -> tuple[float, Sequence[np.ndarray]]:
    blocks = in_blocks(b)
    offsets = _padded(offsets)
    da = np.zeros((len(a), *w.shape), f32)
    inputs = [blocks, np.ascontiguousarray(w), offsets, None, None, da]
    shapes = (len(w), *blocks.shape), offsets.shape, (WORK_LAYERS, *offsets.shape)
    loss, (db, doffsets, _) = _run(step_loops.relu_step, task, len(b), a, inputs, shapes)
    if not task.learning:
        return loss, []
    return loss, [*_through_last_layer(a, b, w, da, db), doffsets[:, : len(b)]]


def _through_last_layer(
    a: np.ndarray, b: np.ndarray, w: np.ndarray, da: np.ndarray, db: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients in `a`, `b` and `w`, from what `relu_step` leaves."""
    nodes, width = b.shape[-2:]
    db = db.swapaxes(-1, -2).reshape(*w.shape[:-1], -1, width)[..., :nodes, :]
    # ReLU is homogeneous.
    dw = np.einsum("...icj,...icj->...cj", a, da) + np.einsum("...kj,...ckj->...cj", b, db)
    da *= w[..., None, :, :]
    if w.shape[-2] > a.shape[-2]:
        da = da.sum(-2, keepdims=True)
    return da, (db * w[..., None, :]).sum(-3), dw


def _gelu(
    task: Task, a: np.ndarray, b: np.ndarray, w: np.ndarray, offsets: np.ndarray, norm: np.ndarray
) -> tuple[float, Sequence[np.ndarray]]:
    da = np.zeros_like(a)
    shapes = b.shape, offsets.shape, (WORK_LAYERS, *offsets.shape), w.shape, norm.shape
    inputs = [_centred(b), *map(np.ascontiguousarray, (w, offsets)), norm, da]
    loss, (db, doffsets, _, dw, dnorm, _) = _run(
        step_loops.gelu_step, task, len(b), _centred(a), inputs, [*shapes, (3, b.shape[1])]
    )
    return loss, [_centred(da), _centred(db), dw, doffsets, *dnorm]


def _run(
    loop: Callable[..., float],
    task: Task,
    nodes: int,
    subjects: np.ndarray,
    arrays: Sequence[np.ndarray | None],
    shapes: Sequence[tuple[int, ...]],
) -> tuple[float, list[np.ndarray]]:
    """Each thread has arrays of these `shapes` to itself, which are then summed."""
    bounds, events, *given = (part.float().contiguous().numpy() for part in task.target.parts)
    weights = given[0] * f32(task.factor) if given else np.full(len(events), task.factor, f32)
    parts = parts_for(subjects.size * nodes)
    rows = divide(bounds[:, ::2] + [0, 1], parts) if parts > 1 else (0, len(bounds))
    own = [[np.zeros(shape, f32) for shape in shapes] for _ in range(parts)]
    losses = [0.0] * parts

    def work(part: int) -> None:
        settings = Index(rows[part]), Index(rows[part + 1]), task.learning, _edges(nodes)
        losses[part] = loop(*settings, bounds, events, weights, subjects, *arrays, *own[part])

    in_parts(work, parts)
    return sum(losses), [sum(others, start=first) for first, *others in zip(*own, strict=True)]


@lru_cache(256)
def _edges(nodes: int) -> np.ndarray:
    """Pieces past the last have no length."""
    return np.pad(edge_positions(nodes), (0, BLOCK), "edge").astype(f32)


def _padded(offsets: np.ndarray) -> np.ndarray:
    """With zeros, to whole blocks of nodes."""
    causes, nodes = offsets.shape
    padded = np.zeros((causes, nodes + -nodes % BLOCK), f32)
    padded[:, :nodes] = offsets
    return padded


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(-1, keepdims=True)
