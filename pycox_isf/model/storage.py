"""Model files: plain data and tensors in torch's zip container, under a format version."""

import os
import pathlib
import pickle
import sys
import uuid
import zipfile
from typing import Any, NotRequired, TypedDict, cast

import torch
from torch import Tensor, nn

from .._utils.types import File, Path
from .._utils.validation import PACKAGE
from ..data.columns import ColumnsState
from ..data.frames import Names
from ..net import encoders, ensemble, heads, isf_net
from ..net.isf_net import ISFNet
from .blueprints import Blueprint, build, describe

FORMAT = "pycox_isf"
VERSION = 1

TORCH_FUNCTIONS = "torch.nn.functional", "torch._C._nn"
OUR_NAMES = vars(encoders) | vars(ensemble) | vars(heads) | vars(isf_net)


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


def pack(kind: str, net: nn.Module) -> Contents:
    weights = {name: tensor.cpu().clone() for name, tensor in net.state_dict().items()}
    return Contents(format=FORMAT, version=VERSION, kind=kind, net=describe(net), weights=weights)


def unpack(contents: Contents, net: nn.Module | None = None) -> nn.Module:
    """Rebuild the net, around the user's encoder or complete net if there is one."""
    blueprint = contents["net"] if net is None else contents["net"] | {"encoder": net}
    weights = contents["weights"]
    with torch.random.fork_rng(devices=[]):  # New layers draw weights that we then replace.
        built = net if isinstance(net, ISFNet) else build(blueprint)
    if "bias" in weights:
        built.to(weights["bias"].dtype)
    try:
        built.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"`net` is not built like the saved one. {error}") from None
    return built


def write(path: Path, contents: Contents) -> None:
    """Write beside the target, then rename, so that a failure leaves an earlier file whole."""
    target = pathlib.Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            torch.save(contents, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: File, kind: str) -> Contents:
    foreign = f"{path} was not written by pycox_isf's `save`"
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch does not read the checksums.
                raise zipfile.BadZipFile
        _rewind(path)
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile:
        raise ValueError(f"{foreign}, or is truncated or damaged. Copy or save it again.") from None
    except (pickle.UnpicklingError, RuntimeError):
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
    return cast(Contents, contents)


def load_pickled(path: File, **options: Any) -> ISFNet:
    """Open a file from `save_net`, trusting only layers that this program has imported."""
    options.setdefault("map_location", "cpu")
    if options.get("weights_only") is False:  # The user trusts the file.
        return torch.load(path, pickle_module=_TrustingPickle, **options)
    layers = []
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(path):
        module, _, attribute = name.rpartition(".")
        found = _imported(module, attribute)
        is_layer = isinstance(found, type) and issubclass(found, nn.Module)
        if is_layer or (found and module in TORCH_FUNCTIONS):
            layers.append((found, name))
    _rewind(path)
    with torch.serialization.safe_globals(layers):  # type: ignore[arg-type]
        return torch.load(path, **options)


def _imported(module: str, name: str) -> object:
    """Our layers go by class name alone, so that a file outlasts any move of a module."""
    if module.partition(".")[0] == PACKAGE:
        return OUR_NAMES.get(name)
    return getattr(sys.modules.get(module), name, None)


class _TrustingPickle:
    """Stands in for the `pickle` module in `torch.load`."""

    load = staticmethod(pickle.load)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> object:
            found = _imported(module, name)
            return super().find_class(module, name) if found is None else found


def _rewind(file: File) -> None:
    if not isinstance(file, str | os.PathLike):
        file.seek(0)
