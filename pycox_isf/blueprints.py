"""Describe modules by their constructors' arguments, so that a file needs no pickled code."""

import inspect
from typing import Any

import numpy as np
from torch import Tensor, nn
from torchtuples.practical import MLPVanilla

from .encoders import Projection, TabularEncoder
from .ensemble import Ensemble
from .heads import MLPHead, TimeCode
from .net import ISFNet

CUSTOM = "custom"

# Each of these keeps its constructor's arguments as attributes of the same names.
KNOWN: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(ISFNet, MLPHead, TimeCode, Ensemble, TabularEncoder, Projection),
        *(nn.Linear, nn.LayerNorm, nn.BatchNorm1d, nn.Dropout, nn.Identity, nn.Flatten),
        *(nn.ReLU, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish),
        *(nn.Tanh, nn.Sigmoid, nn.Softplus),
    )
}


def describe(value: Any) -> Any:
    """Plain data from which `build` makes a module of the same structure."""
    if isinstance(value, nn.ModuleList):
        return [describe(module) for module in value]
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if not isinstance(value, nn.Module):
        return value.item() if isinstance(value, np.generic) else value
    kind = type(value)
    if kind is nn.Sequential:
        return {"type": "Sequential", **{name: describe(m) for name, m in value._modules.items()}}
    if kind is MLPVanilla and (description := _describe_vanilla(value)):
        return description
    if KNOWN.get(kind.__name__) is not kind:
        return {"type": CUSTOM, "name": kind.__name__}
    arguments = {
        name: describe(getattr(value, name))
        for name in inspect.signature(kind).parameters
        if hasattr(value, name)
    }
    if "bias" in arguments:
        arguments["bias"] = value.bias is not None
    if "normalized_shape" in arguments:
        arguments["normalized_shape"] = [int(size) for size in arguments["normalized_shape"]]
    return {"type": kind.__name__, **arguments}


def _describe_vanilla(mlp: Any) -> dict[str, Any] | None:
    blocks = [layer for layer in mlp.net if hasattr(layer, "activation")]
    last = mlp.net[len(blocks)]
    if type(last) is not nn.Linear:
        return None
    return {
        "type": "MLPVanilla",
        "blocks": [
            [describe(m) for m in (b.linear, b.activation, b.batch_norm, b.dropout)] for b in blocks
        ],
        "tail": [describe(layer) for layer in mlp.net[len(blocks) :]],
    }


def _build_vanilla(blocks: list[Any], tail: list[nn.Module]) -> nn.Module:
    mlp = MLPVanilla(1, [1] * len(blocks), 1, batch_norm=False)
    for block, layers in zip(mlp.net, blocks, strict=False):
        block.linear, block.activation, block.batch_norm, block.dropout = layers
    mlp.net = nn.Sequential(*mlp.net[: len(blocks)], *tail)
    return mlp


def build(description: Any) -> Any:
    """The inverse of `describe`. Modules pass through, which is how users supply their own."""
    if isinstance(description, list):
        return [build(item) for item in description]
    if not isinstance(description, dict):
        return description
    kind = description["type"]
    if kind == CUSTOM:
        raise ValueError(
            f"The saved model contains your own {description['name']}, and the file holds no code. "
            "Build the net as you did for training, and pass it as `net=`."
        )
    arguments = {name: build(value) for name, value in description.items() if name != "type"}
    if kind == "Sequential":
        sequence = nn.Sequential()
        for name, module in arguments.items():
            sequence.add_module(name, module)
        return sequence
    if kind == "MLPVanilla":
        return _build_vanilla(**arguments)
    # Another version of torch may have written an argument that this one lacks.
    accepted = inspect.signature(KNOWN[kind]).parameters
    return KNOWN[kind](**{name: value for name, value in arguments.items() if name in accepted})
