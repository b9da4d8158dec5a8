"""What torchtuples' callbacks and optimisers need in order to be safe with ISF."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torchtuples as tt
from torch import Tensor, nn

Watcher = tt.callbacks._ActionOnBestMetric


class StopOnDivergence(tt.callbacks.Callback):
    """Raise before a step that would write NaN into the weights."""

    def __init__(self, quietly: bool) -> None:
        self.quietly = quietly

    def on_batch_start(self) -> None:
        self.model.batch_loss = None

    def before_step(self) -> bool:
        loss = self.model.batch_loss.item()
        if math.isfinite(loss) or self.quietly:
            return not math.isfinite(loss)
        raise FloatingPointError(
            f"The loss became {loss} in epoch {self.model.log.epoch}. Lower the learning rate, "
            "and standardise the features."
        )


class KeepBest(tt.callbacks.Callback):
    """Stop after `patience` epochs with no better validation loss, and restore the best weights.

    Unlike torchtuples' EarlyStopping, it writes no file.
    """

    def __init__(self, patience: int = 10) -> None:
        self.patience = patience

    def on_fit_start(self) -> None:
        self.best, self.waited = np.inf, 0
        self.weights: dict[str, Tensor] | None = None

    def on_epoch_end(self) -> bool:
        loss = self.model.val_metrics.scores["loss"]["score"][-1]
        self.waited += 1
        if loss < self.best:
            self.best, self.waited = loss, 0
            self.weights = {name: w.clone() for name, w in self.model.net.state_dict().items()}
        return self.waited >= self.patience

    def on_fit_end(self) -> None:
        if self.weights is not None:
            self.model.net.load_state_dict(self.weights)


def restart(watchers: list[Any], has_validation: bool) -> None:
    """Make early stopping forget earlier fits."""
    for watcher in watchers:
        if getattr(watcher.get_score, "__module__", None) == tt.callbacks.__name__:
            watcher.get_score = None  # torchtuples' own, bound to the earlier model's log.
        if watcher.get_score is None and watcher.dataset == "val" and not has_validation:
            raise ValueError(
                f"{type(watcher).__name__} watches the validation loss, but there is no "
                "validation data. Pass `val_data=(x_val, y_val)`, or watch dataset='train'."
            )
        watcher.cur_best = np.inf if watcher.minimize else -np.inf
        watcher._iter_since_best = 0
        if isinstance(watcher, tt.callbacks.EarlyStoppingCycle) and hasattr(watcher, "model"):
            watcher.cur_best_cycle_nb = 0
            if watcher.lr_scheduler is getattr(watcher.model.optimizer, "lr_scheduler", None):
                watcher.lr_scheduler = "optimizer"


def marginal_rate(bounds: Tensor, events: Tensor, weights: Tensor | None = None) -> Tensor:
    """Events per cell at risk; the half event keeps it positive."""
    weights = torch.ones_like(events) if weights is None else weights
    exposure = (bounds[:, 1:].mean(1) - bounds[:, 0]) @ weights
    return ((events > 0).to(weights) @ weights + 0.5) / (exposure + 0.5)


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
