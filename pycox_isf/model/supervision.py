"""What early stopping needs in order to be safe: a fresh start, a score, and a tidy end."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import getmodule

import torchtuples as tt
from torchtuples.callbacks import Callback, TrainingLogger

from .callbacks import AverageWeights, KeepBest

Watcher = tt.callbacks._ActionOnBestMetric  # torchtuples' stoppers, which keep weights in a file.


@contextmanager
def supervised(
    callbacks: list[Callback], log: TrainingLogger, has_validation: bool
) -> Iterator[None]:
    """Wrap one fit."""
    stoppers = [callback for callback in callbacks if isinstance(callback, Watcher | KeepBest)]
    for stopper in stoppers:
        _restart(stopper, has_validation)
    earlier_files = [s for s in stoppers if isinstance(s, Watcher) and s.file_path.exists()]
    first_epoch = log.epoch
    try:
        yield
    except BaseException:
        for callback in callbacks:
            has_average = isinstance(callback, AverageWeights) and log.epoch > first_epoch
            if has_average or (callback in stoppers and _has_best(callback)):
                callback.on_fit_end()
            elif isinstance(callback, Watcher) and callback not in earlier_files:
                callback.rm_weight_file()
        raise
    if log.epoch > first_epoch and not all(map(_has_best, stoppers)):
        raise FloatingPointError(
            "The score that early stopping watches was never finite, so no epoch could be chosen. "
            "Check the validation rows for huge features, and any metric of your own."
        )


def _has_best(stopper: Callback) -> bool:
    return math.isfinite(stopper.cur_best)


def _restart(stopper: Callback, has_validation: bool) -> None:
    needs_validation = True
    if isinstance(stopper, Watcher):
        if getmodule(stopper.get_score) is tt.callbacks:
            stopper.get_score = None  # torchtuples' own, bound to the earlier model's log.
        needs_validation = stopper.get_score is None and stopper.dataset == "val"
    if needs_validation and not has_validation:
        raise ValueError(
            f"{type(stopper).__name__} watches the validation loss, but there is no "
            "validation data. Pass `val_data=(x_val, y_val)`."
        )
    stopper.cur_best = math.inf if stopper.minimize else -math.inf
    stopper._iter_since_best = 0
    if isinstance(stopper, tt.callbacks.EarlyStoppingCycle):
        stopper.lr_scheduler = vars(stopper).setdefault("first_scheduler", stopper.lr_scheduler)
        stopper.cur_best_cycle_nb = 0
