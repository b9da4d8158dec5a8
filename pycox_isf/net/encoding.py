"""Call anyone's encoder on any batch."""

import re
from collections.abc import Callable, Mapping
from typing import TypeGuard, cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from .._utils.types import Inputs
from ..data.trees import leaves, mapped

TYPE_ERROR = re.compile("type|not implemented for")

type Output = Tensor | tuple[Tensor, ...] | list[Tensor] | Mapping[str, Tensor]


def encode(
    encoder: Callable[..., Output], input: tuple[Inputs, ...], dtype: torch.dtype
) -> tuple[Tensor, ...]:
    """The encoding, then whatever else the encoder returns for the loss."""
    output, _ = run_encoder(encoder, input, dtype)
    return _read(output)


def run_encoder(
    encoder: Callable[..., Output], input: tuple[Inputs, ...], dtype: torch.dtype
) -> tuple[Output, tuple[Inputs, ...]]:
    """Its output, and the input that it took.

    Only the encoder knows whether whole numbers are indices, masks or measurements, so they become
    floats if it refuses them.
    """
    try:
        return _call(encoder, input), input
    except (RuntimeError, ValueError) as error:
        if not (TYPE_ERROR.search(str(error)) and any(map(_is_whole, leaves(input)))):
            raise
        floats = cast(tuple, mapped(lambda x: _as_floats(x, dtype), input))
        try:
            return _call(encoder, floats), floats
        except (RuntimeError, ValueError) as second:
            raise (error if TYPE_ERROR.search(str(second)) else second) from None


def _call(encoder: Callable[..., Output], input: tuple[Inputs, ...]) -> Output:
    by_position = [item for item in input if not isinstance(item, Mapping)]
    by_name: dict[str, Inputs] = {}
    for item in input:
        if isinstance(item, Mapping):
            by_name.update(item)
    return encoder(*by_position, **by_name)


def _read(output: Output) -> tuple[Tensor, ...]:
    if not isinstance(output, Mapping):
        return tuple(output) if isinstance(output, tuple | list) else (output,)
    # As Hugging Face's models give their `logits` or `pooler_output`.
    for value in output.values():
        if isinstance(value, Tensor) and value.ndim == 2:
            return (value,)
    raise ValueError(
        f"None of the encoder's outputs {list(output)} has one vector for each subject. Pool them, "
        "as a model for sequence classification does."
    )


def _is_whole(x: Inputs) -> TypeGuard[Tensor | PackedSequence]:
    return isinstance(x, Tensor | PackedSequence) and not x.data.is_floating_point()


def _as_floats(x: Inputs, dtype: torch.dtype) -> Inputs:
    return x.to(dtype) if _is_whole(x) else x
