"""The search for a learning rate."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torchtuples as tt
from torchtuples.callbacks import Callback, LRFinder

from .._utils.types import Inputs
from . import optimizers

YARDSTICK_BATCHES = 4
LEAST_RISE = 1.0


class RateSweep(LRFinder):
    """torchtuples' sweep of the learning rate, made steady enough for a net that starts well.

    Such a net gains less than batches differ by chance, so every step is judged on the same rows.
    """

    batches: Iterable[Inputs]

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.batches = list(islice(self.batches, YARDSTICK_BATCHES))
        self.scheduler.batch_iter = 0  # From -1, its first step would take the highest rate.

    def on_batch_end(self) -> bool:
        loss = self.model.score_in_batches_dataloader(self.batches)["loss"]
        if not math.isfinite(loss):
            return True
        self.batch_loss.append(loss)
        # A tolerance chosen for another model's loss may lie below where this one starts.
        ceiling = max(self.tolerance, self.batch_loss[0] + LEAST_RISE)
        return loss > ceiling or len(self.batch_loss) == self.n_steps

    def on_fit_end(self) -> None:
        self.batches = []


class RateFinding(tt.Model):
    """torchtuples' `lr_finder`, with our sweep, and with no checkpoint on disk."""

    def lr_finder(
        self,
        input: Inputs,
        target: Inputs,
        batch_size: int = 256,
        lr_min: float = 1e-4,
        lr_max: float = 1.0,
        lr_range: tuple[float, float] = (1e-7, 10.0),
        n_steps: int = 100,
        tolerance: float = math.inf,
        callbacks: Iterable[Callback] | None = None,
        verbose: bool = False,
        num_workers: int = 0,
        shuffle: bool = True,
        **kwargs: Any,
    ) -> LRFinder:
        """Sweep the learning rate, set the best one, and leave the weights as they were.

        Arguments:
            input, target, batch_size, callbacks, verbose, num_workers, shuffle: as for `fit`.
            lr_min, lr_max: the bounds of the rate that is set.
            lr_range: the first and last rates of the sweep.
            n_steps: the steps of the sweep.
            tolerance: the loss at which the sweep ends early, once it has risen by 1.
            kwargs: for `fit`.

        Returns:
            The finder, with `get_best_lr` and `plot`.
        """
        with self._lr_finder(lr_min, lr_max, lr_range, n_steps, tolerance, verbose) as finder:
            self.fit(
                input,
                target,
                batch_size,
                epochs=n_steps,
                callbacks=[*(callbacks or []), finder],
                verbose=verbose,
                num_workers=num_workers,
                shuffle=shuffle,
                **kwargs,
            )
        return finder

    @contextmanager
    def _lr_finder(
        self,
        lr_min: float,
        lr_max: float,
        lr_range: tuple[float, float],
        n_steps: int,
        tolerance: float,
        verbose: bool,
    ) -> Iterator[LRFinder]:
        lowest, highest = lr_range
        finder = RateSweep(lowest, highest, n_steps, tolerance)
        with optimizers.trial(self):
            self.optimizer.drop_scheduler()
            yield finder
        best = float(finder.get_best_lr(lr_min, lr_max))
        self.optimizer.set_lr(best)
        if isinstance(self.optimizer, tt.optim.OptimWrapReinit):
            self.optimizer.init_args["lr"] = best
