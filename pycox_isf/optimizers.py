"""Keep an optimiser in step with the net that ISF builds around the user's."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torchtuples as tt
from torch import nn


def adopt(optimizer: Any, parameters: Iterable[nn.Parameter]) -> None:
    """Add to an optimiser the parameters that did not exist when it was built."""
    known = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    # The first group, since a scheduler made earlier knows of no new one.
    optimizer.param_groups[0]["params"].extend(p for p in parameters if id(p) not in known)


def fuse(optimizer: Any) -> None:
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


def renewed(optimizer: Any, net: nn.Module, **settings: Any) -> Any:
    """An optimiser of the same kind and settings, with no history, for `net`."""
    if isinstance(optimizer, tt.optim.OptimWrapReinit):
        return optimizer.reinitialize(net.parameters(), **settings)
    inner = copy.copy(optimizer.optimizer)
    inner.state, inner.param_groups = type(inner.state)(dict), []
    inner.add_param_group({"params": list(net.parameters()), **settings})
    return inner


@contextmanager
def trial(model: Any) -> Iterator[None]:
    """Undo whatever training happens inside, in memory."""
    weights = copy.deepcopy(model.net.state_dict())
    state = copy.deepcopy(model.optimizer.state_dict())
    try:
        yield
    finally:
        model.net.load_state_dict(weights)
        model.optimizer.load_state_dict(state)
        if isinstance(model.optimizer, tt.optim.OptimWrapReinit):
            model.optimizer = renewed(model.optimizer, model.net)
        model._init_train_log()
