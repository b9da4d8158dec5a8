"""Callbacks of our own."""

import math

import torch
import torchtuples as tt
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

EARLY_SHARE = 4  # Early on, the average spans only the last quarter of the steps taken.


def averaging_step(average: list[Tensor], live: list[Tensor], taken: int, span: float) -> None:
    """Move an average of about the last `span` steps, of the `taken` so far."""
    decay = 1 - max(1 / span, EARLY_SHARE / (taken + EARLY_SHARE - 1))
    get_ema_multi_avg_fn(decay)(average, live, taken)


class AverageWeights(tt.callbacks.Callback):
    """Validate, and end with, a moving average of the weights.

    List it before any early stopping. It suits nets without batch norm, whose statistics would
    not match the averaged weights.

    Arguments:
        steps: about how many of the latest steps the average spans.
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
        self.taken = 0
        self.averaged = False

    def on_epoch_start(self) -> None:
        self._show_average(False)

    def on_batch_end(self) -> None:
        self.taken += 1
        averaging_step(self.spare, self.live, self.taken, self.steps)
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
    """Stop when the validation loss no longer improves, and restore the best weights.

    Unlike torchtuples' EarlyStopping, it writes no file.

    Arguments:
        patience: the epochs to wait for a lower loss.
        tolerance: a later epoch counts as the best while its loss is within this of the lowest,
            since stopping on mere noise would shrink real effects.
    """

    minimize = True

    def __init__(self, patience: int = 10, tolerance: float = 0.0) -> None:
        self.patience = patience
        self.tolerance = tolerance

    def on_fit_start(self) -> None:
        self.cur_best = math.inf
        self.waited = 0
        self.weights: dict[str, Tensor] | None = None

    def on_epoch_end(self) -> bool:
        losses = self.model.val_metrics.scores["loss"]["score"]
        loss = losses[-1]
        self.waited += 1
        if loss < self.cur_best:
            self.cur_best = loss
            self.waited = 0
        if loss <= self.cur_best + self.tolerance:
            self.weights = {name: w.clone() for name, w in self.model.net.state_dict().items()}
        return self.waited >= self.patience

    def on_fit_end(self) -> None:
        if self.weights is not None:
            self.model.net.load_state_dict(self.weights)
