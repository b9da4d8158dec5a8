"""The ReLU head on one subject and one block of nodes, as LLVM's vector instructions.

Left to vectorise such short loops itself, LLVM spends longer on testing for overlap than on the
sums, and takes seconds to compile. `a` and `w` are [d], and `b` is the block [d, BLOCK].
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

BLOCK = 32

_FLOAT = ir.FloatType()
_LANES = ir.VectorType(_FLOAT, BLOCK)
_ZEROS = ir.Constant(_LANES, None)
_FAST = "reassoc", "contract"


def in_blocks(nodes: np.ndarray) -> np.ndarray:
    """From [..., m, d] to [..., blocks, d, BLOCK], with zeros after the last node."""
    *leading, count, width = nodes.shape
    padded = np.zeros((*leading, count + -count % BLOCK, width), np.float32)
    padded[..., :count, :] = nodes
    return padded.reshape(*leading, -1, BLOCK, width).swapaxes(-1, -2).copy()


class _Array:
    """A contiguous float32 array, read by the value or by the block."""

    def __init__(self, builder: ir.IRBuilder, struct: cgutils.Structure) -> None:
        self.builder = builder
        self.data = struct.data
        self.size = struct.nitems

    def value(self, index: ir.Value) -> ir.Value:
        return self.builder.gep(self.data, [index])

    def spread(self, index: ir.Value) -> ir.Value:
        """One value in every lane."""
        one = self.builder.insert_element(
            _ZEROS, self.builder.load(self.value(index)), index.type(0)
        )
        first = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), None)
        return self.builder.shuffle_vector(one, one, first)

    def block(self, row: ir.Value) -> ir.Value:
        start = self.value(self.builder.mul(row, row.type(BLOCK)))
        return self.builder.bitcast(start, _LANES.as_pointer())


def _on_arrays(emit: Callable[..., None]) -> Callable[..., None]:
    """Make a function for compiled code, from one that emits instructions on five arrays."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> None:
        pairs = zip(signature.args, values, strict=True)
        structs = (context.make_array(kind)(context, builder, value) for kind, value in pairs)
        emit(builder, *(_Array(builder, struct) for struct in structs))

    def typed(
        _: object, a: types.Array, b: types.Array, c: types.Array, d: types.Array, e: types.Array
    ) -> tuple[Signature, Callable[..., None]]:
        return types.none(a, b, c, d, e), generate

    return intrinsic(typed)


@_on_arrays
def logits(
    builder: ir.IRBuilder, a: _Array, b: _Array, w: _Array, offsets: _Array, out: _Array
) -> None:
    """`out = offsets + w @ relu(a[:, None] + b)`."""
    first = a.size.type(0)
    total = cgutils.alloca_once_value(builder, builder.load(offsets.block(first), align=4))
    with cgutils.for_range(builder, a.size) as loop:
        pairs = builder.fadd(a.spread(loop.index), builder.load(b.block(loop.index), align=4))
        hidden = builder.select(builder.fcmp_ordered("<", pairs, _ZEROS), _ZEROS, pairs)
        term = builder.fmul(w.spread(loop.index), hidden, flags=_FAST)
        builder.store(builder.fadd(builder.load(total), term, flags=_FAST), total)
    builder.store(builder.load(total), out.block(first), align=4)


@_on_arrays
def gradients(
    builder: ir.IRBuilder, a: _Array, b: _Array, g: _Array, da: _Array, db: _Array
) -> None:
    """With `active = g * (a[:, None] + b > 0)`: `da += active.sum(1)` and `db += active`."""
    kind = ir.FunctionType(_FLOAT, [_FLOAT, _LANES])
    add_up = cgutils.get_or_insert_function(
        builder.module, kind, f"llvm.vector.reduce.fadd.v{BLOCK}f32"
    )
    upstream = builder.load(g.block(a.size.type(0)), align=4)
    with cgutils.for_range(builder, a.size) as loop:
        j = loop.index
        pairs = builder.fadd(a.spread(j), builder.load(b.block(j), align=4))
        active = builder.select(builder.fcmp_ordered(">", pairs, _ZEROS), upstream, _ZEROS)
        builder.store(
            builder.fadd(builder.load(db.block(j), align=4), active), db.block(j), align=4
        )
        total = builder.call(add_up, [builder.load(da.value(j)), active], fastmath=_FAST)
        builder.store(total, da.value(j))
