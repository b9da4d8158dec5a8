"""Keep an optimiser in step with the net that ISF builds around the user's."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
import torchtuples as tt
from torch import nn


def adopt(optimizer: tt.optim.OptimWrap, parameters: Iterable[nn.Parameter]) -> None:
    """Add to an optimiser the parameters that did not exist when it was built."""
    known = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    # The first group, since a scheduler made earlier knows of no new one.
    optimizer.param_groups[0]["params"].extend(p for p in parameters if id(p) not in known)


def fuse(optimizer: tt.optim.OptimWrap) -> None:
    """Use torch's fused Adam, unless the user chose an implementation."""
    inner = optimizer.optimizer
    if type(inner) not in (torch.optim.Adam, torch.optim.AdamW) or inner.state:
        return
    for group in inner.param_groups:
        unset = group["fused"] is group["foreach"] is None and not group["differentiable"]
        if unset and all(
            p.is_floating_point() and (p.is_cpu or p.is_cuda) for p in group["params"]
        ):
            group["fused"] = True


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
