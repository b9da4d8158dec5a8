"""A model's curves as an ONNX graph. Only `export_onnx` imports this, as it needs the extra."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.utils._pytree import tree_map

from .._utils.files import replacing
from .._utils.types import Inputs, Path
from ..net.export import HazardNet, SurvivalModule

try:
    import onnx
    import onnxscript  # noqa: F401
except ImportError as error:
    raise ImportError('`export_onnx` needs the extra: pip install "pycox_isf[onnx]".') from error

OPSET = 20
OUTPUTS = "survival", "incidence"
SUBJECTS = "subjects"
INNER = "pycox_isf/"  # Begins every name inside the graph, so that no input's can clash.


class _Served(nn.Module):
    def __init__(self, prepare: nn.Module, curves: SurvivalModule) -> None:
        super().__init__()
        self.prepare = prepare
        self.curves = curves

    def forward(self, input: tuple[Inputs, ...]) -> Tensor | tuple[Tensor, Tensor]:
        return self.curves(*map(self.prepare, input))


def trace(
    net: HazardNet,
    times: np.ndarray,
    example: tuple[Inputs, ...],
    prepare: nn.Module | None = None,
) -> onnx.ModelProto:
    """The graph from inputs like `example`, which has a few rows, to the curves at `times`."""
    if not len(times):
        raise ValueError("Give at least one of `times`.")
    curves = SurvivalModule(copy.deepcopy(net), times, by_cause=net.causes > 1).cpu().float()
    served = _Served(prepare or nn.Identity(), curves).eval().requires_grad_(False)
    shapes = tree_map(lambda x: [Dim.DYNAMIC] + [Dim.AUTO] * (x.ndim - 1), example)
    with _quietly():
        program = torch.export.export(served, (example,), dynamic_shapes=(shapes,), strict=False)
        exported = torch.onnx.export(program, dynamo=True, opset_version=OPSET, verbose=False)
    model = onnx.compose.add_prefix(cast(torch.onnx.ONNXProgram, exported).model_proto, INNER)
    _tidy(model.graph)
    onnx.helper.set_model_props(model, {"times": json.dumps(times.tolist())})
    return model


def named_inputs(model: onnx.ModelProto, names: list[str]) -> onnx.GraphProto:
    """A front that only gives the inputs their names."""
    front = onnx.GraphProto()
    for inner, name in zip(model.graph.input, names, strict=True):
        front.input.append(onnx.helper.make_value_info(name, inner.type))
        front.node.append(onnx.helper.make_node("Identity", [name], [inner.name]))
    return front


def write(path: Path, model: onnx.ModelProto, front: onnx.GraphProto) -> None:
    """`front` leads from the inputs that a server gives to those of `model`."""
    graph = model.graph
    taken = {value.name for value in front.input}
    for inner, name in zip(graph.output, OUTPUTS, strict=False):
        while name in taken:
            name += "_"
        front.output.append(onnx.helper.make_value_info(name, inner.type))
        graph.node.append(onnx.helper.make_node("Identity", [inner.name], [name]))
    for field in "input", "output":
        graph.ClearField(field)
    front.MergeFrom(graph)
    graph.CopyFrom(front)
    with replacing(path) as file:
        file.write(model.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of torch's own internals, and of every package that it misses."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def _tidy(graph: onnx.GraphProto) -> None:
    """Name the free axes, and drop torch's notes, which hold the paths of source files."""
    del graph.value_info[:]
    for part in graph, *graph.node, *graph.initializer:
        del part.metadata_props[:]
    lengths: dict[str, str] = {}
    for value in *graph.input, *graph.output:
        first, *others = value.type.tensor_type.shape.dim
        if first.dim_param:
            first.dim_param = SUBJECTS
        for axis in others:
            if axis.dim_param:
                axis.dim_param = lengths.setdefault(axis.dim_param, f"length_{len(lengths)}")
