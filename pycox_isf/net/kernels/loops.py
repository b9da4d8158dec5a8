"""The loops of the CPU kernel. Each works on the rows `top` to `bottom`, within their windows.

`a` holds the subjects, `nodes` [members, m, d] the nodes, and `w` the weights. Each head has loops
of its own, so that only the one in use is compiled.
"""

import numba
import numpy as np
from scipy.special import ndtr

from ..._utils.jit import jit
from . import blocks
from .reference import NORM_EPS

f32 = np.float32
Array = np.ndarray
Index = np.uint64  # As are the windows: numba tests any other for a sign at every use.
BLOCK = Index(blocks.BLOCK)
ONE = Index(1)

EDGE = f32(5.5)  # Beyond it GELU is ReLU to 1e-7.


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
def gelu(z: np.float32) -> tuple[np.float32, np.float32]:
    """The value and the slope; the compiler drops whichever goes unused."""
    u = EDGE if abs(z) > EDGE else abs(z)
    tail = _polynomial(u, ROOT)
    for _ in range(3):
        tail *= tail
    slope = tail * _polynomial(u, FACTOR)
    return (f32(0) if z < 0 else z) - u * tail, slope if z < 0 else f32(1) - slope


@jit
def relu_forward(
    top: Index, bottom: Index, window: Array, a: Array, nodes: Array, w: Array, out: Array
) -> None:
    """Here `nodes` are in blocks, [members, blocks, d, BLOCK]."""
    rows_each = Index(a.shape[0] // len(nodes))
    zeros = np.zeros(blocks.BLOCK, f32)
    logits = np.empty(nodes.shape[1] * blocks.BLOCK, f32)
    for i in range(top, bottom):
        b = nodes[i // rows_each]
        first, stop = window[i, 0], window[i, 1]
        for block in range(first // BLOCK, (stop + BLOCK - ONE) // BLOCK):
            blocks.logits(a[i], b[block], w[i], zeros, logits[block * BLOCK :])
        for k in range(first, stop):
            out[i, k] = logits[k]


@jit
def relu_backward(
    top: Index,
    bottom: Index,
    window: Array,
    a: Array,
    nodes: Array,
    w: Array,
    grad: Array,
    da: Array,
    dw: Array,
    dnodes: Array,
) -> None:
    members, _, width = nodes.shape
    rows_each = Index(a.shape[0] // members)
    for i in range(top, bottom):
        member = i // rows_each
        for k in range(window[i, 0], window[i, 1]):
            g = grad[i, k]
            for j in range(Index(width)):
                z = a[i, j] + nodes[member, k, j]
                active = g if z > 0 else f32(0)
                dpair = active * w[i, j]
                dw[i, j] += active * z
                da[i, j] += dpair
                dnodes[member, k, j] += dpair


@jit
def _find_scales(i: int, window: Array, a: Array, b: Array, scales: Array) -> None:
    """LayerNorm's factor for row i with each node. Both have been centred."""
    width = a.shape[1]
    for k in range(window[i, 0], window[i, 1]):
        squares = f32(0)
        for j in range(Index(width)):
            squares += (a[i, j] + b[k, j]) * (a[i, j] + b[k, j])
        scales[k] = squares / f32(width)
    for k in range(window[i, 0], window[i, 1]):
        scales[k] = f32(1) / np.sqrt(scales[k] + f32(NORM_EPS))


@jit
def gelu_forward(
    top: Index,
    bottom: Index,
    window: Array,
    a: Array,
    nodes: Array,
    w: Array,
    norm: Array,
    out: Array,
) -> None:
    members, count, width = nodes.shape
    rows_each = Index(a.shape[0] // members)
    scales = np.empty(count, f32)
    for i in range(top, bottom):
        b = nodes[i // rows_each]
        _find_scales(i, window, a, b, scales)
        for k in range(window[i, 0], window[i, 1]):
            scale = scales[k]
            total = f32(0)
            for j in range(Index(width)):
                total += w[i, j] * gelu((a[i, j] + b[k, j]) * norm[0, j] * scale + norm[1, j])[0]
            out[i, k] = total


@jit
def gelu_backward(
    top: Index,
    bottom: Index,
    window: Array,
    a: Array,
    nodes: Array,
    w: Array,
    norm: Array,
    grad: Array,
    da: Array,
    dw: Array,
    dnodes: Array,
    dnorm: Array,
) -> None:
    members, count, width = nodes.shape
    rows_each = Index(a.shape[0] // members)
    scales = np.empty(count, f32)
    pulls = np.empty(count, f32)  # Through the scale, on each pair.
    for i in range(top, bottom):
        b = nodes[i // rows_each]
        db = dnodes[i // rows_each]
        _find_scales(i, window, a, b, scales)
        for k in range(window[i, 0], window[i, 1]):
            g = grad[i, k]
            scale = scales[k]
            along = f32(0)
            for j in range(Index(width)):
                unit = (a[i, j] + b[k, j]) * scale
                value, slope = gelu(unit * norm[0, j] + norm[1, j])
                dz = g * w[i, j] * slope
                dpair = dz * norm[0, j] * scale
                along += dpair * unit
                dw[i, j] += g * value
                dnorm[0, j] += dz * unit
                dnorm[1, j] += dz
                da[i, j] += dpair
                db[k, j] += dpair
            pulls[k] = along * scale / f32(width)
        for k in range(window[i, 0], window[i, 1]):
            pull = pulls[k]
            for j in range(Index(width)):
                dpair = pull * (a[i, j] + b[k, j])
                da[i, j] -= dpair
                db[k, j] -= dpair
