"""Describe modules by their constructors' arguments, so that a file needs no pickled code."""

import inspect

import numpy as np
from torch import Tensor, nn
from torchtuples.practical import MLPVanilla

from .._utils.validation import check_known
from ..net.dropout import _QuickDropout
from ..net.encoders import TabularEncoder
from ..net.heads import MLPHead, TimeCode
from ..net.isf_head import ISFHead
from ..net.isf_net import ISFNet

type Blueprint = dict[str, object]
"""A module's class name under "type", and its arguments."""

CUSTOM = "custom"
BLOCK_LAYERS = "linear", "activation", "batch_norm", "dropout"  # Of MLPVanilla.

OURS = ISFNet, ISFHead, MLPHead, TimeCode, TabularEncoder, _QuickDropout
LAYERS = nn.Linear, nn.LayerNorm, nn.BatchNorm1d, nn.Dropout, nn.Identity, nn.Flatten
RECTIFIERS = nn.ReLU, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish
SIGMOIDS = nn.Tanh, nn.Sigmoid, nn.Softplus
# Each of these keeps its constructor's arguments as attributes of the same names.
KNOWN: dict[str, type[nn.Module]] = {
    kind.__name__: kind for kind in OURS + LAYERS + RECTIFIERS + SIGMOIDS
}


def saved[Kind: type[nn.Module]](kind: Kind) -> Kind:
    """Add a class to those that a file may hold."""
    KNOWN[kind.__name__] = kind
    return kind


def describe(module: nn.Module) -> Blueprint:
    """Plain data from which `build` makes a module of the same structure."""
    kind = type(module)
    if kind is nn.Sequential:
        layers = {name: _describe_value(layer) for name, layer in module._modules.items()}
        return {"type": "Sequential", **layers}
    if kind is MLPVanilla and (blueprint := _describe_vanilla(module)):
        return blueprint
    if KNOWN.get(kind.__name__) is not kind:
        return {"type": CUSTOM, "name": kind.__name__}
    names = [name for name in inspect.signature(kind).parameters if hasattr(module, name)]
    arguments = {name: _describe_value(getattr(module, name)) for name in names}
    if kind is ISFHead:
        arguments["cuts"] = None  # They come with the weights.
    if "bias" in arguments:
        arguments["bias"] = module.bias is not None
    if isinstance(module, nn.LayerNorm):
        arguments["normalized_shape"] = [int(size) for size in module.normalized_shape]
    return {"type": kind.__name__, **arguments}


def build(blueprint: Blueprint) -> nn.Module:
    """The inverse of `describe`. A module in it is kept, which is how users supply their own."""
    kind = str(blueprint["type"])
    if kind == CUSTOM:
        raise ValueError(
            f"The saved model contains your own {blueprint['name']}, and the file holds no code. "
            "Build the net as you did for training, and pass it as `net=`."
        )
    arguments: dict = {name: _build_value(v) for name, v in blueprint.items() if name != "type"}
    if kind == "Sequential":
        sequence = nn.Sequential()
        for name, module in arguments.items():
            sequence.add_module(name, module)
        return sequence
    if kind == "MLPVanilla":
        check_known(arguments, ["blocks", "tail"], kind)
        return _build_vanilla(**arguments)
    check_known([kind], KNOWN, "layer")
    accepted = inspect.signature(KNOWN[kind]).parameters
    if "bias" not in accepted and arguments.get("bias"):  # An older torch always has one there.
        del arguments["bias"]
    check_known(arguments, accepted, kind)
    return KNOWN[kind](**arguments)


def _describe_value(value: object) -> object:
    if isinstance(value, nn.ModuleList):
        return [describe(module) for module in value]
    if isinstance(value, nn.Module):
        return describe(value)
    if isinstance(value, Tensor):
        return value.detach().cpu()
    return value.item() if isinstance(value, np.generic) else value


def _build_value(value: object) -> object:
    if isinstance(value, list):
        return [_build_value(item) for item in value]
    return build(value) if isinstance(value, dict) else value


def _describe_vanilla(mlp: MLPVanilla) -> Blueprint | None:
    blocks = [layer for layer in mlp.net if hasattr(layer, "activation")]
    tail = mlp.net[len(blocks) :]
    if type(tail[0]) is not nn.Linear:
        return None
    return {
        "type": "MLPVanilla",
        "blocks": [[_describe_value(getattr(b, name)) for name in BLOCK_LAYERS] for b in blocks],
        "tail": [describe(layer) for layer in tail],
    }


def _build_vanilla(blocks: list[list[nn.Module | None]], tail: list[nn.Module]) -> nn.Module:
    mlp = MLPVanilla(1, [1] * len(blocks), 1, batch_norm=False)
    for block, layers in zip(mlp.net, blocks, strict=False):
        for name, layer in zip(BLOCK_LAYERS, layers, strict=True):
            setattr(block, name, layer)
    mlp.net = nn.Sequential(*mlp.net[: len(blocks)], *tail)
    return mlp
