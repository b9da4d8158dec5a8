"""`pair_logits` in numba, without the subjects x nodes x width tensor."""

import os
from collections.abc import Callable

import numba
import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from ..._utils.forks import keep_children_serial
from ..._utils.jit import jit, torchs_threads
from .autograd import Gradients, Operands
from .reference import NORM_EPS

f32 = np.float32
Array = np.ndarray
Part = int | np.int64

EDGE = f32(5.5)  # Beyond it GELU is ReLU to 1e-7.
PARALLEL_FROM = 100_000  # Elements; below this, waking a thread costs more than it saves.


def _fit_tail() -> tuple[tuple[np.float32, ...], ...]:
    """Polynomials P and Q on [0, EDGE] with `Phi(-u) = P(u)^8` and `gelu'(-u) = P(u)^8 Q(u)`.

    LLVM vectorises polynomials, but not calls to erf and exp. The eighth root is nearly straight,
    so five degrees give GELU to 2e-6 and its slope to 1e-5.
    """
    u = np.linspace(0, EDGE, 400, dtype=np.float64)
    tail = ndtr(-u)
    root = np.polyfit(u, tail ** (1 / 8), 5, w=tail ** (7 / 8) * (1 + u) + 1e-5)
    fitted = np.polyval(root, u) ** 8
    slope = tail - u * np.exp(-u * u / 2) / np.sqrt(2 * np.pi)
    factor = np.polyfit(u, slope / fitted, 5, w=fitted)
    return tuple(root.astype(f32)), tuple(factor.astype(f32))


ROOT, FACTOR = _fit_tail()


@numba.njit(fastmath={"contract"})
def _polynomial(u: np.float32, coefficients: tuple[np.float32, ...]) -> np.float32:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * u + coefficient
    return total


@numba.njit(fastmath={"contract"})
def _gelu(z: np.float32) -> tuple[np.float32, np.float32]:
    """The value and the slope; the compiler drops whichever goes unused."""
    u = EDGE if abs(z) > EDGE else abs(z)
    tail = _polynomial(u, ROOT)
    for _ in range(3):
        tail *= tail
    slope = tail * _polynomial(u, FACTOR)
    return (f32(0) if z < 0 else z) - u * tail, slope if z < 0 else f32(1) - slope


@jit()
def _inverse_deviation(a: Array, b: Array, i: int, k: int) -> np.float32:
    squares = f32(0)
    for j in range(a.shape[1]):
        squares += (a[i, j] + b[k, j]) * (a[i, j] + b[k, j])
    return f32(1) / np.sqrt(squares / f32(a.shape[1]) + f32(NORM_EPS))


@jit()
def _share(window: Array, part: Part, parts: int) -> tuple[int, int]:
    """A run of rows with an equal share of the work; interleaved rows would share cache lines."""
    done = start = stop = 0
    total = 1
    for i in range(len(window)):
        total += window[i, 1] - window[i, 0]
    for i in range(len(window)):
        owner = done * parts // total
        start += int(owner < part)
        stop += int(owner <= part)
        done += window[i, 1] - window[i, 0]
    return start, stop


@jit()
def _forward(
    part: Part, parts: int, a: Array, nodes: Array, w: Array, norm: Array, window: Array, out: Array
) -> None:
    members, count, width = nodes.shape
    scales = np.empty(count, f32)
    top, bottom = _share(window, part, parts)
    for i in range(top, bottom):
        b = nodes[i * members // len(a)]
        first = max(window[i, 0], 0)
        stop = min(window[i, 1], count)
        if len(norm):
            for k in range(first, stop):
                scales[k] = _inverse_deviation(a, b, i, k)
            for k in range(first, stop):
                total = f32(0)
                scale = scales[k]
                for j in range(width):
                    z = (a[i, j] + b[k, j]) * scale * norm[0, j] + norm[1, j]
                    total += w[i, j] * _gelu(z)[0]
                out[i, k] = total
        else:
            for k in range(first, stop):
                total = f32(0)
                for j in range(width):
                    z = a[i, j] + b[k, j]
                    total += w[i, j] * (f32(0) if z < 0 else z)
                out[i, k] = total


@jit()
def _backward(
    part: Part,
    parts: int,
    a: Array,
    nodes: Array,
    w: Array,
    norm: Array,
    window: Array,
    grad: Array,
    by_subject: Array,
    by_part: Array,
) -> None:
    """Fill `by_subject` with d/da and d/dw, and this part's d/db, d/dgain and d/dshift."""
    members, count, width = nodes.shape
    da = by_subject[0]
    dw = by_subject[1]
    dunit = np.empty(width, f32)
    scales = np.empty(count, f32)
    top, bottom = _share(window, part, parts)
    for i in range(top, bottom):
        member = i * members // len(a)
        b = nodes[member]
        db = by_part[part, member]
        first = max(window[i, 0], 0)
        stop = min(window[i, 1], count)
        if len(norm):
            for k in range(first, stop):
                scales[k] = _inverse_deviation(a, b, i, k)
            for k in range(first, stop):
                g = grad[i, k]
                scale = scales[k]
                along = f32(0)
                for j in range(width):
                    unit = (a[i, j] + b[k, j]) * scale
                    value, slope = _gelu(unit * norm[0, j] + norm[1, j])
                    dw[i, j] += g * value
                    dz = g * w[i, j] * slope
                    db[count, j] += dz * unit
                    db[count + 1, j] += dz
                    dunit[j] = dz * norm[0, j]
                    along += dz * norm[0, j] * unit
                along /= f32(width)
                for j in range(width):
                    unit = (a[i, j] + b[k, j]) * scale
                    dpair = (dunit[j] - unit * along) * scale
                    da[i, j] += dpair
                    db[k, j] += dpair
        else:
            for k in range(first, stop):
                g = grad[i, k]
                for j in range(width):
                    z = a[i, j] + b[k, j]
                    active = g if z > 0 else f32(0)
                    dpair = active * w[i, j]
                    dw[i, j] += active * z
                    da[i, j] += dpair
                    db[k, j] += dpair


@jit(parallel=True)
def _forward_parts(
    parts: int, a: Array, b: Array, w: Array, norm: Array, window: Array, out: Array
) -> None:
    for part in numba.prange(parts):
        _forward(np.int64(part), parts, a, b, w, norm, window, out)


@jit(parallel=True)
def _backward_parts(
    parts: int,
    a: Array,
    b: Array,
    w: Array,
    norm: Array,
    window: Array,
    grad: Array,
    by_subject: Array,
    by_part: Array,
) -> None:
    for part in numba.prange(parts):
        _backward(np.int64(part), parts, a, b, w, norm, window, grad, by_subject, by_part)


_HOME = os.getpid()


def _parts(operands: Operands) -> int:
    elements = operands.subjects.numel() * operands.nodes.shape[1]
    # GNU OpenMP does not survive a fork, so a forked worker stays on its own thread.
    if os.getpid() != _HOME or elements < PARALLEL_FROM:
        return 1
    return torch.get_num_threads()


def _launch(
    serial: Callable[..., None], parallel: Callable[..., None], parts: int, *tensors: Tensor
) -> None:
    keep_children_serial()
    arrays = [tensor.numpy() for tensor in tensors]
    if parts == 1:
        serial(0, 1, *arrays)
        return
    with torchs_threads():
        parallel(parts, *arrays)


def forward(operands: Operands) -> Tensor:
    out = operands.new_logits()
    _launch(_forward, _forward_parts, _parts(operands), *operands, out)
    return out


def backward(operands: Operands, grad: Tensor) -> Gradients:
    parts = _parts(operands)
    by_subject, shared = operands.new_gradients()
    by_part = shared.repeat(parts, 1, 1, 1)  # Each thread adds to its own.
    _launch(_backward, _backward_parts, parts, *operands, grad, by_subject, by_part)
    return Gradients(by_subject, by_part.sum(0))
