"""The front of an estimator's ONNX graph: from raw columns to the cells of `Columns.read`."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..data.columns import Columns
from ..data.level_columns import GAP, UNSEEN, LevelColumn
from ..model.onnx_graph import INNER, SUBJECTS

TEXT_DOMAIN = "ai.onnx.ml"
TEXT_OPSET = 2
GAPS = "None", "nan", "<NA>"  # What ONNX Runtime makes of Python's missing values.
TRUTHS = "True", "False", "0", "1"


def raw_columns(model: onnx.ModelProto, columns: Columns) -> onnx.GraphProto:
    """An input for each column in use: float64 for numbers, and text for levels."""
    names = [name for name in columns.names if name in columns.numbers or name in columns.levels]
    if not (names and all(names)):
        raise ValueError("To export, the table needs a column that varies, and a name for each.")
    front = _Front()
    for name in names:
        kind = TensorProto.DOUBLE if name in columns.numbers else TensorProto.STRING
        front.graph.input.append(helper.make_tensor_value_info(name, kind, [SUBJECTS]))
    codes = [_codes(front, name, levels) for name, levels in columns.levels.items()]
    second = front.constant([1])
    cells = [front.add("Unsqueeze", name, second) for name in [*columns.numbers, *codes]]
    front.graph.node.append(helper.make_node("Concat", cells, [model.graph.input[0].name], axis=1))
    model.opset_import.append(helper.make_opsetid(TEXT_DOMAIN, TEXT_OPSET))
    return front.graph


class _Front:
    """Names each step's result."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto()

    def add(self, operator: str, *inputs: str, outputs: int = 1, **attributes: object) -> str:
        names = [f"{INNER}raw/{len(self.graph.node)}/{k}" for k in range(outputs)]
        node = helper.make_node(operator, inputs, names, **attributes)  # type: ignore[arg-type]
        self.graph.node.append(node)
        return names[0]

    def constant(self, value: int | list[int]) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, np.int64)))


def _codes(front: _Front, name: str, levels: LevelColumn) -> str:
    # Splitting nowhere strips the spaces. If every row is blank it gives no column, so gaps follow.
    stripped = front.add("StringSplit", name, outputs=2, maxsplit=0)
    shape = front.add("Shape", front.add("Unsqueeze", name, front.constant([1])))
    gaps = front.add("Expand", front.add("Constant", value_string=GAP), shape)
    both = front.add("Concat", stripped, gaps, axis=1)
    labels = front.add("Gather", both, front.constant(0), axis=1)
    table = dict.fromkeys(GAPS, levels.code(GAP))
    for spelling in _spellings(levels):
        if (code := levels.code(spelling)) != UNSEEN:
            table[spelling] = code
    codes = front.add(
        "LabelEncoder",
        labels,
        domain=TEXT_DOMAIN,
        keys_strings=list(table),
        values_int64s=list(table.values()),
        default_int64=UNSEEN,
    )
    return front.add("Cast", codes, to=TensorProto.DOUBLE)


def _spellings(levels: LevelColumn) -> Iterator[str]:
    """A graph matches text exactly, so it is given the usual variants of each level."""
    for level in *levels.common, *levels.rare, *TRUTHS:
        yield from (level, level.lower(), level.upper(), level.title(), level.capitalize())
        with suppress(ValueError):
            number = str(float(level))
            if number not in GAPS:
                yield from (number, number.removesuffix(".0"))
