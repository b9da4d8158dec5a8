"""`pair_logits` in Triton. It has run only in Triton's interpreter, so it is off by default.

A program keeps one tile of nodes in registers and walks a group of subjects past it, skipping
those whose window misses the tile.
"""

# Triton reads annotations as its own types, so the kernels can have no others.
# mypy: disable-error-code="no-untyped-def"

import torch
import triton
import triton.language as tl
from torch import Tensor

from .autograd import Gradients, Operands
from .reference import NORM_EPS

TILE_VALUES = 4096
MAX_TILE_NODES = 64
GROUP = 16


@triton.jit
def _pairs(
    a, b, w, norm, window, logits, by_subject, shared, n, m, d, eps,
    NORM: tl.constexpr, BACKWARD: tl.constexpr,
    ROWS: tl.constexpr, NODES: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Write `logits`; or, going backward, read their gradient there and add up the others.

    `n` counts one member's rows, and `m` its nodes.
    """
    member = tl.program_id(2).to(tl.int64)
    end = (member + 1) * n
    rows = tl.num_programs(2).to(tl.int64) * n
    b += member * m * d
    shared += member * (m + 2) * d
    start = tl.program_id(1) * NODES
    k = start + tl.arange(0, NODES)
    j = tl.arange(0, WIDTH)
    tile = k[:, None] * d + j[None, :]
    in_tile = (k < m)[:, None] & (j < d)[None, :]
    nodes = tl.load(b + tile, in_tile, other=0.0)
    dnodes = tl.zeros((NODES, WIDTH), tl.float32)
    dgain = tl.zeros((WIDTH,), tl.float32)
    dshift = tl.zeros((WIDTH,), tl.float32)
    if NORM:
        gain = tl.load(norm + j, j < d, other=0.0)[None, :]
        shift = tl.load(norm + d + j, j < d, other=0.0)[None, :]

    for step in range(ROWS):
        i = member * n + tl.program_id(0).to(tl.int64) * ROWS + step
        first = tl.load(window + 2 * i, i < end, other=0)
        stop = tl.load(window + 2 * i + 1, i < end, other=0)
        if (first < start + NODES) & (stop > start):
            read = (k >= first) & (k < stop) & (k < m)
            weight = tl.load(w + i * d + j, j < d, other=0.0)[None, :]
            z = nodes + tl.load(a + i * d + j, j < d, other=0.0)[None, :]
            if NORM:
                scale = tl.rsqrt(tl.sum(z * z, 1) / d + eps)[:, None]
                unit = z * scale
                z = unit * gain + shift
                gate = 0.5 + 0.5 * tl.erf(z * 0.7071067811865476)
            else:
                gate = tl.where(z > 0, 1.0, 0.0)
            if BACKWARD:
                g = tl.load(logits + i * m + k, read, other=0.0)[:, None]
                tl.atomic_add(by_subject + (rows + i) * d + j, tl.sum(g * z * gate, 0), j < d)
                if NORM:
                    dz = g * weight * (gate + z * tl.exp(-0.5 * z * z) * 0.3989422804014327)
                    dgain += tl.sum(dz * unit, 0)
                    dshift += tl.sum(dz, 0)
                    along = tl.sum(dz * gain * unit, 1)[:, None] / d
                    dpair = (dz * gain - unit * along) * scale
                else:
                    dpair = g * weight * gate
                tl.atomic_add(by_subject + i * d + j, tl.sum(dpair, 0), j < d)
                dnodes += dpair
            else:
                tl.store(logits + i * m + k, tl.sum(weight * z * gate, 1), read)

    if BACKWARD:
        tl.atomic_add(shared + tile, dnodes, in_tile)
        tl.atomic_add(shared + m * d + j, dgain, j < d)
        tl.atomic_add(shared + (m + 1) * d + j, dshift, j < d)


def _launch(
    operands: Operands, logits: Tensor, gradients: tuple[Tensor, Tensor] | None = None
) -> None:
    subjects, nodes, weight, norm, window = operands
    members, m, d = nodes.shape
    n = len(subjects) // members
    width = triton.next_power_of_2(d)
    tile_nodes = max(1, min(MAX_TILE_NODES, TILE_VALUES // width))
    programs = triton.cdiv(n, GROUP), triton.cdiv(m, tile_nodes), members
    # Triton needs a real pointer even for an operand that it will not read.
    by_subject, shared = gradients or (logits, logits)
    with torch.cuda.device_of(subjects):
        _pairs[programs](
            a=subjects,
            b=nodes,
            w=weight,
            norm=subjects if norm is None else norm,
            window=window,
            logits=logits,
            by_subject=by_subject,
            shared=shared,
            n=n,
            m=m,
            d=d,
            eps=NORM_EPS,
            NORM=norm is not None,
            BACKWARD=gradients is not None,
            ROWS=GROUP,
            NODES=tile_nodes,
            WIDTH=width,
        )


def forward(operands: Operands) -> Tensor:
    out = operands.subjects.new_zeros(len(operands.subjects), operands.nodes.shape[1])
    _launch(operands, out)
    return out


def backward(operands: Operands, grad: Tensor) -> Gradients:
    members, m, d = operands.nodes.shape
    by_subject = grad.new_zeros(2, len(grad), d)
    shared = grad.new_zeros(members, m + 2, d)  # The nodes', then the gain's and the shift's.
    _launch(operands, grad, (by_subject, shared))
    dnorm = None if operands.norm is None else shared[:, m:].sum(0)
    return Gradients(by_subject[0], shared[:, :m].contiguous(), by_subject[1], dnorm)
