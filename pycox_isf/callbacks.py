"""Callbacks of our own, and what torchtuples' need in order to be safe."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import getmodule
from typing import Any

import numpy as np
import torch
import torchtuples as tt
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

Watcher = tt.callbacks._ActionOnBestMetric


class AverageWeights(tt.callbacks.Callback):
    """Validate, and end with, a moving average of the weights over about `steps` steps.

    List it before any early stopping. It suits nets without batch norm, whose statistics would
    not match the averaged weights.
    """

    def __init__(self, steps: int = 100) -> None:
        self.steps = steps

    def on_fit_start(self) -> None:
        if "batches_per_epoch" not in self.model.fit_info:
            raise ValueError(
                "AverageWeights must know when an epoch ends. Give the loader a length."
            )
        self.live = list(self.model.net.parameters())
        self.spare = [weights.detach().clone() for weights in self.live]
        self.taken, self.averaged = 0, False

    def on_epoch_start(self) -> None:
        self._show_average(False)

    def on_batch_end(self) -> None:
        self.taken += 1
        decay = 1 - max(1 / self.steps, 4 / (self.taken + 3))  # Shorter at first.
        get_ema_multi_avg_fn(decay)(self.spare, self.live, self.taken)
        if self.taken % self.model.fit_info["batches_per_epoch"] == 0:
            self._show_average(True)

    def on_fit_end(self) -> None:
        self._show_average(True)

    @torch.no_grad()
    def _show_average(self, averaged: bool) -> None:
        if averaged != self.averaged:
            for live, spare in zip(self.live, self.spare, strict=True):
                held = live.clone()
                live.copy_(spare)
                spare.copy_(held)
        self.averaged = averaged


class StopOnDivergence(tt.callbacks.Callback):
    """Raise before a step that would write NaN into the weights."""

    def __init__(self, quietly: bool) -> None:
        self.quietly = quietly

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

    Unlike torchtuples' EarlyStopping, it writes no file. A later epoch counts as the best while
    its loss is within `tolerance` of the lowest: stopping on mere noise would shrink real effects.
    """

    minimize = True

    def __init__(self, patience: int = 10, tolerance: float = 0.0) -> None:
        self.patience, self.tolerance = patience, tolerance

    def on_fit_start(self) -> None:
        self.cur_best, self.waited = np.inf, 0
        self.weights: dict[str, Tensor] | None = None

    def on_epoch_end(self) -> bool:
        loss = self.model.val_metrics.scores["loss"]["score"][-1]
        self.waited += 1
        if loss < self.cur_best:
            self.cur_best, self.waited = loss, 0
        if loss <= self.cur_best + self.tolerance:
            self.weights = {name: w.clone() for name, w in self.model.net.state_dict().items()}
        return self.waited >= self.patience

    def on_fit_end(self) -> None:
        if self.weights is not None:
            self.model.net.load_state_dict(self.weights)


@contextmanager
def supervised(callbacks: list[Any], model: Any, has_validation: bool) -> Iterator[None]:
    """Around a fit: early stopping starts fresh, has a score to watch, and ends tidily."""
    stoppers = [c for c in callbacks if isinstance(c, Watcher | KeepBest)]
    for stopper in stoppers:
        _restart(stopper, has_validation)
    foreign = [c for c in stoppers if isinstance(c, Watcher) and c.file_path.exists()]
    first_epoch = model.log.epoch
    try:
        yield
    except BaseException:
        for callback in callbacks:
            averaged = isinstance(callback, AverageWeights) and model.log.epoch > first_epoch
            if averaged or (callback in stoppers and math.isfinite(callback.cur_best)):
                callback.on_fit_end()
            elif isinstance(callback, Watcher) and callback not in foreign:
                callback.rm_weight_file()
        raise
    if model.log.epoch > first_epoch and not all(math.isfinite(c.cur_best) for c in stoppers):
        raise FloatingPointError(
            "The score that early stopping watches was never finite, so no epoch could be chosen. "
            "Check the validation rows for huge features, and any metric of your own."
        )


def _restart(stopper: Any, has_validation: bool) -> None:
    validates = True
    if isinstance(stopper, Watcher):
        if getmodule(stopper.get_score) is tt.callbacks:
            stopper.get_score = None  # torchtuples' own, bound to the earlier model's log.
        validates = stopper.get_score is None and stopper.dataset == "val"
    if validates and not has_validation:
        raise ValueError(
            f"{type(stopper).__name__} watches the validation loss, but there is no "
            "validation data. Pass `val_data=(x_val, y_val)`."
        )
    stopper.cur_best, stopper._iter_since_best = np.inf if stopper.minimize else -np.inf, 0
    if isinstance(stopper, tt.callbacks.EarlyStoppingCycle):
        stopper.lr_scheduler = vars(stopper).setdefault("first_scheduler", stopper.lr_scheduler)
        stopper.cur_best_cycle_nb = 0
