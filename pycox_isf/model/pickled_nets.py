"""Files from `save_net`, which are torch's pickles of a whole net."""

import pickle
import sys
from typing import Any

import torch
from torch import nn

from .._utils.types import File
from .._utils.validation import PACKAGE
from ..net.isf_net import ISFNet
from .blueprints import KNOWN
from .storage import rewind

TORCH_FUNCTIONS = "torch.nn.functional", "torch._C._nn"


def load_pickled(path: File, **options: Any) -> ISFNet:
    """Open a file from `save_net`, trusting only layers that this program has imported."""
    options = {"map_location": "cpu", "mmap": False, **options}
    if options.get("weights_only") is False:  # The user trusts the file.
        return torch.load(path, pickle_module=_TrustingPickle, **options)
    layers = []
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(path):
        module, _, attribute = name.rpartition(".")
        found = _imported(module, attribute)
        is_layer = isinstance(found, type) and issubclass(found, nn.Module)
        if is_layer or (found and module in TORCH_FUNCTIONS):
            layers.append((found, name))
    rewind(path)
    with torch.serialization.safe_globals(layers):  # type: ignore[arg-type]
        return torch.load(path, **options)


def _imported(module: str, name: str) -> object:
    """Our layers go by class name alone, so that a file outlasts any move of a module."""
    if module.partition(".")[0] == PACKAGE:
        return KNOWN.get(name)
    return getattr(sys.modules.get(module), name, None)


class _TrustingPickle:
    """Stands in for the `pickle` module in `torch.load`."""

    load = staticmethod(pickle.load)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> object:
            found = _imported(module, name)
            return super().find_class(module, name) if found is None else found
