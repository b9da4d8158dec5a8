"""Model files: plain data and tensors in torch's zip container, under a format version."""

import io
import math
import os
import pickle
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NotRequired, TypedDict, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.serialization import config

from .._utils.files import replacing
from .._utils.types import File, Path
from .._utils.validation import check_known
from ..data.columns import ColumnsState
from ..data.frames import Names
from ..net.isf_net import ISFNet
from .blueprints import Blueprint, build, describe

FORMAT = "pycox_isf"
VERSION = 3
ALLOCATORS = torch.empty, torch.zeros, torch.ones, torch.randn
SCAFFOLDING = 50_000  # Values in layers that are built only to be replaced.
SPARE = 2  # Earlier formats hold no weights for the heaps.


class Contents(TypedDict):
    """A file's keys; docs/architecture.md describes them."""

    format: str
    version: int
    kind: str
    net: Blueprint
    weights: dict[str, Tensor]
    feature_names: NotRequired[Names]
    settings: NotRequired[dict]
    columns: NotRequired[ColumnsState]
    named: NotRequired[bool]
    record: NotRequired[Mapping[str, object]]


def pack(kind: str, net: nn.Module) -> Contents:
    weights = {name: tensor.cpu().clone() for name, tensor in net.state_dict().items()}
    return Contents(format=FORMAT, version=VERSION, kind=kind, net=describe(net), weights=weights)


def unpack(contents: Contents, net: nn.Module | None = None) -> nn.Module:
    """Rebuild the net, around the user's encoder or complete net if there is one."""
    blueprint = contents["net"] if net is None else contents["net"] | {"encoder": net}
    weights = contents["weights"]
    held = sum(tensor.numel() for tensor in weights.values())
    # New layers draw weights that we then replace.
    with torch.random.fork_rng(devices=[]), _Allowance(SPARE * held + SCAFFOLDING):
        built = net if isinstance(net, ISFNet) else build(blueprint)
    if (bias := weights.get("head.bias", weights.get("bias"))) is not None:
        built.to(bias.dtype)
    try:
        built.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"`net` is not built like the saved one. {error}") from None
    return built


class _Allowance(TorchFunctionMode):
    """Refuses layers that are larger than a file's weights, before room is made for them."""

    def __init__(self, values: int) -> None:
        self.values = values
        self.used = 0

    def __torch_function__(
        self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if args and func in ALLOCATORS:
            self.used += math.prod(args[0] if isinstance(args[0], Sequence) else args)
        if self.used > self.values:
            raise ValueError(
                "The file states larger layers than it has weights for. It is damaged."
            )
        return func(*args, **(kwargs or {}))


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def as_bytes(contents: Contents) -> bytes:
    """With the checksums that `read` tests, whatever torch's setting."""
    file = io.BytesIO()
    with config.patch({"save.compute_crc32": True}):  # type: ignore[attr-defined]
        torch.save(contents, file)
    return file.getvalue()


def write(path: Path, contents: Contents) -> None:
    with replacing(path) as file:
        file.write(as_bytes(contents))


def read(path: File, kind: str) -> Contents:
    foreign = f"{path} was not written by pycox_isf's `save`"
    try:
        with zipfile.ZipFile(path) as archive:
            # torch compresses nothing, and does not read the checksums.
            if any(entry.compress_type for entry in archive.infolist()) or archive.testzip():
                raise zipfile.BadZipFile
        rewind(path)
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=False)
    except zipfile.BadZipFile:
        raise ValueError(f"{foreign}, or is truncated or damaged. Copy or save it again.") from None
    except pickle.UnpicklingError, RuntimeError:
        raise ValueError(f"{foreign}. A file from `save_net` opens with `load_net`.") from None
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise ValueError(f"{foreign}. Bare weights open with `load_model_weights`.")
    if contents["version"] > VERSION:
        raise ValueError(
            f"{path} has format version {contents['version']}, newer than this release's "
            f"{VERSION}. Upgrade pycox_isf."
        )
    if contents["kind"] != kind:
        raise ValueError(f"{path} holds an {contents['kind']}; use {contents['kind']}.load.")
    check_known(contents, Contents.__annotations__, "model file")
    if any(tensor.nbytes > tensor.untyped_storage().nbytes() for tensor in _tensors(contents)):
        raise ValueError(f"{path} states larger tensors than it holds. It is damaged.")
    return cast(Contents, contents)


def rewind(file: File) -> None:
    if not isinstance(file, str | os.PathLike):
        file.seek(0)
