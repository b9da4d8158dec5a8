"""Keep an optimiser in step with the net that ISF builds around the user's."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
import torchtuples as tt
from torch import nn

OUR_CHOICE = "fused_by_pycox_isf"


def adopt(optimizer: tt.optim.OptimWrap, parameters: Iterable[nn.Parameter]) -> None:
    """Add to an optimiser the parameters that did not exist when it was built."""
    known = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    # The first group, since a scheduler made earlier knows of no new one.
    optimizer.param_groups[0]["params"].extend(p for p in parameters if id(p) not in known)


def fuse(optimizer: tt.optim.OptimWrap) -> None:
    """Use torch's fused Adam where it is safe, unless the user chose an implementation."""
    inner = optimizer.optimizer
    if type(inner) not in (torch.optim.Adam, torch.optim.AdamW):
        return
    for group in inner.param_groups:
        unset = group["fused"] is group["foreach"] is None and not group["differentiable"]
        if group.get(OUR_CHOICE) or (unset and not inner.state):
            group[OUR_CHOICE] = all(map(_can_fuse, group["params"]))
            group["fused"] = group[OUR_CHOICE] or None


def _can_fuse(parameter: nn.Parameter) -> bool:
    if nn.parameter.is_lazy(parameter):
        return False
    # The fused step walks raw memory, so it would write outside a sliced parameter.
    on_known_device = parameter.is_cpu or parameter.is_cuda
    return parameter.is_floating_point() and parameter.is_contiguous() and on_known_device


@contextmanager
def fresh_casts() -> Iterator[None]:
    """Autocast keeps its first cast of each weight, and would never see a step."""
    was_on = torch.is_autocast_cache_enabled()
    torch.clear_autocast_cache()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(was_on)


def repoint(optimizer: tt.optim.OptimWrap, old: nn.Module, new: nn.Module) -> None:
    """Make an optimiser train `new` as it did `old`, with the same settings and no history."""
    names = {parameter: name for name, parameter in old.named_parameters()}
    successors = dict(new.named_parameters())
    for group in optimizer.param_groups:
        moved = (successors.get(names[p]) if p in names else p for p in group["params"])
        group["params"] = [parameter for parameter in moved if parameter is not None]
    optimizer.optimizer.state.clear()
    adopt(optimizer, (p for name, p in successors.items() if name not in names.values()))


@contextmanager
def trial(model: tt.Model) -> Iterator[None]:
    """Undo whatever training happens inside, in memory."""
    weights = copy.deepcopy(model.net.state_dict())
    state = copy.deepcopy(model.optimizer.state_dict())
    try:
        yield
    finally:
        model.net.load_state_dict(weights)
        model.optimizer.load_state_dict(state)
        if isinstance(model.optimizer, tt.optim.OptimWrapReinit):
            model.optimizer = model.optimizer.reinitialize(model.net.parameters())
        model._init_train_log()
