"""Keep an optimiser in step with the net that ISF builds around the user's."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

import torch
import torchtuples as tt
from torch import Tensor, nn
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

OUR_CHOICE = "fused_by_pycox_isf"
ADAM_SETTINGS = "lr", "weight_decay", "eps", "amsgrad", "maximize"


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


@contextmanager
def quick_steps(optimizer: tt.optim.OptimWrap) -> Iterator[None]:
    """Call the fused Adam directly, where nothing watches its steps.

    For a small net, torch's wrappers around that call cost a sixth of the whole step.
    """
    inner = optimizer.optimizer
    patched = "step" in vars(optimizer) or "zero_grad" in vars(optimizer)
    plain = type(optimizer).step is tt.optim.OptimWrap.step and not patched

    def step() -> None:
        groups = inner.param_groups
        held = [[p for p in group["params"] if p.grad is not None] for group in groups]
        quick = map(partial(_is_quick, inner.state), groups, held, strict=True)
        if _is_watched(inner) or not all(quick):
            inner.step()
            return
        for group, parameters in zip(groups, held, strict=True):
            states = [inner.state[p] for p in parameters]
            steps = [state["step"] for state in states]
            fused = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
            with torch.no_grad():
                torch._foreach_add_(steps, steps[0].new_ones(()), alpha=1)
                fused(
                    parameters,
                    [p.grad for p in parameters],
                    [state["exp_avg"] for state in states],
                    [state["exp_avg_sq"] for state in states],
                    [],
                    steps,
                    beta1=group["betas"][0],
                    beta2=group["betas"][1],
                    **{name: group[name] for name in ADAM_SETTINGS},
                )

    def zero_grad() -> None:
        for group in inner.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    own = {"step": step, "zero_grad": zero_grad} if plain else {}
    vars(optimizer).update(own)
    try:
        yield
    finally:
        for name in own:
            delattr(optimizer, name)


def _is_watched(optimizer: torch.optim.Optimizer) -> bool:
    """By a scheduler, which wraps `step`, or by a hook."""
    hooks = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
    everyones = _global_optimizer_pre_hooks, _global_optimizer_post_hooks
    return "step" in vars(optimizer) or any(hooks + everyones)


def _is_quick(state: dict, group: dict, parameters: list[nn.Parameter]) -> bool:
    """torch's own first step makes the state."""
    return (
        bool(parameters and group.get(OUR_CHOICE) and not group["amsgrad"])
        and all(p in state and not cast(Tensor, p.grad).is_sparse for p in parameters)
        and len({(p.device, p.dtype) for p in parameters}) == 1
    )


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
        # A first fit may have added a projection, which the weights have just removed.
        del model.optimizer.param_groups[0]["params"][len(state["param_groups"][0]["params"]) :]
        model.optimizer.load_state_dict(state)
        if isinstance(model.optimizer, tt.optim.OptimWrapReinit):
            model.optimizer = model.optimizer.reinitialize(model.net.parameters())
        model._init_train_log()
