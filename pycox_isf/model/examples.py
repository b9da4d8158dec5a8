"""A few rows in the form of a net's input, from which torch can export it."""

from collections.abc import Iterator, Mapping
from typing import cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from torchtuples import TupleTree

from .._utils.eval_mode import evaluating
from .._utils.types import Inputs
from ..data.tensors import as_batch
from ..data.trees import is_several, mapped
from ..net.encoding import run_encoder
from ..net.isf_net import ISFNet

EXAMPLE_ROWS = 3  # torch would take a single row for a fixed size.


def blank(batch: TupleTree) -> tuple[Inputs, ...]:
    """Zeros of the batch's shapes and types, so that no subject's values are kept."""

    def zeros(leaf: Inputs) -> Inputs:
        if isinstance(leaf, PackedSequence):
            return PackedSequence(torch.zeros(1, device="cpu"), torch.tensor([1], device="cpu"))
        tensor = cast(Tensor, leaf)
        return torch.zeros(EXAMPLE_ROWS, *tensor.shape[1:], dtype=tensor.dtype, device="cpu")

    return cast(tuple, mapped(zeros, batch))


def one_table(net: ISFNet) -> tuple[Tensor]:
    """The input of a net that has seen none here, if it is a table for its first layer."""
    widths = [layer.in_features for layer in net.encoder.modules() if hasattr(layer, "in_features")]
    try:
        table = net.bias.new_zeros(EXAMPLE_ROWS, cast(int, widths[0]))
        with torch.no_grad(), evaluating(net.modules()):
            net.predict(table)
    except IndexError, RuntimeError, TypeError, ValueError:
        raise ValueError("Give some rows of the encoder's input as `example=`.") from None
    return (table.cpu(),)


def for_export(net: ISFNet, example: tuple[Inputs, ...]) -> tuple[Inputs, ...]:
    """In the types that the encoder takes, with float32 for floats. A trace would not find them."""
    batch = as_batch(_plain(example), net.bias.dtype, net.bias.device)
    with torch.no_grad(), evaluating(net.modules()):
        _, taken = run_encoder(net.predicting_encoder, batch, net.bias.dtype)
    return cast(tuple, _plain(as_batch(taken, torch.float32, torch.device("cpu"))))


def _plain(example: Inputs) -> Inputs:
    """torch exports built-in containers of tensors, and no others."""
    if isinstance(example, PackedSequence):
        raise TypeError("torch cannot export a PackedSequence. Give the encoder padded rows.")
    if isinstance(example, Mapping):
        return {name: _plain(item) for name, item in example.items()}
    return tuple(map(_plain, example)) if is_several(example) else example


def input_names(example: Inputs, name: str = "input") -> Iterator[str]:
    """A dict's keys; otherwise `input`, numbered if there are several."""
    if isinstance(example, Mapping):
        for key, item in example.items():
            yield from input_names(item, key)
    elif is_several(example):
        for place, item in enumerate(example):
            yield from input_names(item, f"{name}_{place}" if len(example) > 1 else name)
    else:
        yield name
