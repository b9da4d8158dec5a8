"""Model files: plain data and tensors in torch's zip container, under a format version."""

import os
import pickle
import sys
import uuid
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .blueprints import build, describe
from .net import ISFNet

FORMAT = "pycox_isf"
VERSION = 1


def pack(net: nn.Module) -> dict[str, Any]:
    weights = {name: tensor.cpu().clone() for name, tensor in net.state_dict().items()}
    return {"net": describe(net), "weights": weights}


def unpack(contents: dict[str, Any], net: nn.Module | None) -> Any:
    """Rebuild the net around the user's encoder or complete net, if there is one."""
    description, weights = contents["net"], contents["weights"]
    if net is not None:
        description = net if isinstance(net, ISFNet) else {**description, "encoder": net}
    with torch.random.fork_rng(devices=[]):  # New layers draw weights that we then replace.
        built = build(description)
    if "bias" in weights:
        built.to(weights["bias"].dtype)
    try:
        built.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"`net` is not built like the saved one. {error}") from None
    return built


def write(path: Any, kind: str, contents: dict[str, Any]) -> None:
    """Write beside the target, then rename, so that a failure leaves an earlier file whole."""
    path = Path(path).resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            torch.save({"format": FORMAT, "version": VERSION, "kind": kind, **contents}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Any, kind: str) -> dict[str, Any]:
    foreign = f"{path} was not written by pycox_isf's `save`"
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch does not read the checksums.
                raise zipfile.BadZipFile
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
    return contents


def load_pickled(path: Any, **options: Any) -> Any:
    """Open a file from `save_net`, trusting only layers that this program has imported."""
    options.setdefault("map_location", "cpu")
    layers = []
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(path):
        module, _, attribute = name.rpartition(".")
        found = getattr(sys.modules.get(module), attribute, None)
        is_layer = isinstance(found, type) and issubclass(found, nn.Module)
        if is_layer or (found and module in ("torch.nn.functional", "torch._C._nn")):
            layers.append((found, name))
    if hasattr(path, "seek"):
        path.seek(0)
    with torch.serialization.safe_globals(layers):  # type: ignore[arg-type]
        return torch.load(path, **options)
