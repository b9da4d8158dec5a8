"""`pair_logits` in numba, without the subjects x nodes x width tensor."""

import os
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from ..compiled import jit, torchs_threads
from .reference import NORM_EPS

f32 = np.float32
Array = np.ndarray

EDGE = f32(4.9)  # Beyond it GELU is ReLU to 3e-6.
PARALLEL_FROM = 100_000  # Elements; below this, waking a thread costs more than it saves.


def _odd_part(function: Callable[[Array], Array], degree: int) -> tuple[np.float32, ...]:
    """Coefficients of P, highest first, in `function(z) = 1/2 + z P(2 (z / EDGE)^2 - 1)`."""
    # The last point is the edge, where the function is made exactly 1 so that the tails are exact.
    s = np.cos(np.pi * np.arange(degree, -1, -1) / (degree + 0.5))
    z = float(EDGE) * np.sqrt((s + 1) / 2)
    values = np.r_[function(z[:-1]), 1]
    return tuple(np.polyfit(s, (values - 0.5) / z, degree).astype(f32))


# LLVM vectorises polynomials, but not calls to erf and exp.
CDF = _odd_part(ndtr, 10)
SLOPE = _odd_part(lambda z: ndtr(z) + z * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), 12)


@numba.njit(fastmath={"contract"})
def _sigmoidal(z: np.float32, coefficients: tuple[np.float32, ...]) -> np.float32:
    z = EDGE if z > EDGE else z
    z = -EDGE if z < -EDGE else z
    s = z * z * f32(2 / EDGE**2) - f32(1)
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * s + coefficient
    return f32(0.5) + z * total


@jit()
def _inverse_deviation(a: Array, b: Array, i: int, k: int) -> np.float32:
    squares = f32(0)
    for j in range(a.shape[1]):
        squares += (a[i, j] + b[k, j]) * (a[i, j] + b[k, j])
    return f32(1) / np.sqrt(squares / f32(a.shape[1]) + f32(NORM_EPS))


@jit()
def _share(window: Array, part: int, parts: int) -> tuple[int, int]:
    """A run of rows with an equal share of the work; interleaved rows would share cache lines."""
    done, start, stop, total = 0, 0, 0, 1
    for i in range(len(window)):
        total += window[i, 1] - window[i, 0]
    for i in range(len(window)):
        owner = done * parts // total
        start += owner < part
        stop += owner <= part
        done += window[i, 1] - window[i, 0]
    return start, stop


@jit()
def _forward(
    part: int, parts: int, a: Array, b: Array, w: Array, norm: Array, window: Array, out: Array
) -> None:
    width = a.shape[1]
    scales = np.empty(len(b), f32)
    top, bottom = _share(window, part, parts)
    for i in range(top, bottom):
        first, stop = max(window[i, 0], 0), min(window[i, 1], len(b))
        if len(norm):
            for k in range(first, stop):
                scales[k] = _inverse_deviation(a, b, i, k)
            for k in range(first, stop):
                total, scale = f32(0), scales[k]
                for j in range(width):
                    z = (a[i, j] + b[k, j]) * scale * norm[0, j] + norm[1, j]
                    total += w[i, j] * z * _sigmoidal(z, CDF)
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
    part: int,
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
    """Fill `by_subject` with d/da and d/dw, and this part's d/db, d/dgain and d/dshift."""
    width = a.shape[1]
    da, dw, db = by_subject[0], by_subject[1], by_part[part]
    dgain, dshift = db[len(b)], db[len(b) + 1]
    dunit = np.empty(width, f32)
    scales = np.empty(len(b), f32)
    top, bottom = _share(window, part, parts)
    for i in range(top, bottom):
        first, stop = max(window[i, 0], 0), min(window[i, 1], len(b))
        if len(norm):
            for k in range(first, stop):
                scales[k] = _inverse_deviation(a, b, i, k)
            for k in range(first, stop):
                g, scale, along = grad[i, k], scales[k], f32(0)
                for j in range(width):
                    unit = (a[i, j] + b[k, j]) * scale
                    z = unit * norm[0, j] + norm[1, j]
                    dw[i, j] += g * z * _sigmoidal(z, CDF)
                    dz = g * w[i, j] * _sigmoidal(z, SLOPE)
                    dgain[j] += dz * unit
                    dshift[j] += dz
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


def _parts(subjects: Tensor, nodes: Tensor) -> int:
    # GNU OpenMP does not survive a fork, so a forked worker stays on its own thread.
    if os.getpid() != _HOME or len(subjects) * nodes.numel() < PARALLEL_FROM:
        return 1
    return torch.get_num_threads()


def _launch(serial: Any, parallel: Any, parts: int, *tensors: Tensor) -> None:
    arrays = [tensor.numpy() for tensor in tensors]
    if parts == 1:
        serial(0, 1, *arrays)
        return
    with torchs_threads():
        parallel(parts, *arrays)


def forward(a: Tensor, b: Tensor, w: Tensor, norm: Tensor, window: Tensor) -> Tensor:
    out = a.new_zeros(len(a), len(b))
    _launch(_forward, _forward_parts, _parts(a, b), a, b, w, norm, window, out)
    return out


def backward(a: Tensor, b: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    parts = _parts(a, b)
    by_subject, by_part = a.new_zeros(2, *a.shape), a.new_zeros(parts, len(b) + 2, b.shape[1])
    _launch(_backward, _backward_parts, parts, a, b, *rest, by_subject, by_part)
    return by_subject, by_part.sum(0)
