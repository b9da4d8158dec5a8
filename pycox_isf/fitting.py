"""torchtuples' training methods, adapted to ISF's net and targets."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch
import torchtuples as tt
from pycox.models.base import SurvBase
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from . import checks, optimizers
from .callbacks import StopOnDivergence, supervised
from .inputs import (
    TreeLoader,
    as_batch,
    as_tensor,
    as_tree,
    column_names,
    match_columns,
    row_count,
    split,
    take,
)
from .loss import ISFLoss, check_causes, check_layout, is_target, nodes_read
from .marginal import marginal_rate
from .modes import evaluating

SCORED_VALUES = 2**22  # Logits held at once when scoring.
START_ROWS = 100_000  # Enough to find the marginal hazard.


class Fitting(SurvBase):
    """The training half of `ISF`."""

    _first_step = True

    @property
    def optimizer(self) -> Any:
        return self._optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Any) -> None:
        tt.Model.optimizer.fset(self, optimizer)
        optimizers.adopt(self._optimizer, [self.net.bias, *self.net.head.parameters()])

    @staticmethod
    def make_dataloader(
        data: Any, batch_size: int, shuffle: bool, num_workers: int = 0, **kwargs: Any
    ) -> Any:
        tree, batch_size = as_tree(data), checks.count(batch_size, "batch_size")
        if num_workers or kwargs:
            tree = tree.apply(as_tensor)
            return tt.make_dataloader(tree, batch_size, shuffle, num_workers, **kwargs)
        return TreeLoader(tree, batch_size, shuffle)

    def fit(
        self,
        input: Any,
        target: Any = None,
        batch_size: int = 256,
        epochs: int = 1,
        callbacks: Any = None,
        verbose: Any = True,
        num_workers: int = 0,
        shuffle: bool = True,
        metrics: Any = None,
        val_data: Any = None,
        val_batch_size: int = 8224,
        **kwargs: Any,
    ) -> Any:
        """Train on `input` and a target from `label_transform`; the arguments are torchtuples'."""
        if target is None:
            input, target = input
        if getattr(getattr(target, "dtype", None), "names", None):
            raise TypeError("Turn outcomes into a target first: labtrans.fit_transform(y).")
        known = self.net.feature_names
        input = match_columns(input, known)
        names = known or column_names(input)
        if isinstance(val_data, tuple | list):
            val_data = match_columns(val_data[0], names), *val_data[1:]
        loader = self._loader((input, target), batch_size, shuffle, num_workers, **kwargs)
        if val_data is not None and not tt.utils.is_dl(val_data):
            val_data = self._loader(val_data, val_batch_size, False, num_workers, **kwargs)
        target = _survival_part(as_tree(target))
        if not self.net.cells and len(target) > 1 and is_target(*target[:2]):
            self.net.cuts = range(max(math.ceil(target[0].max()), 1) + 1)  # As pycox: an index.
        sample = take(target, slice(None, None, row_count(target) // START_ROWS + 1))
        self._start(as_batch(sample, torch.float32, self.device))
        try:
            self.net.feature_names = names
            return self.fit_dataloader(loader, epochs, callbacks, verbose, metrics, val_data)
        finally:
            if not self.log.epoch:  # Nothing was learned from these columns.
                self.net.feature_names = known

    def fit_dataloader(
        self,
        dataloader: Any,
        epochs: int = 1,
        callbacks: Any = None,
        verbose: Any = True,
        metrics: Any = None,
        val_dataloader: Any = None,
    ) -> Any:
        """Train on a loader of `(input, target)` batches; the arguments are torchtuples'."""
        if not hasattr(callbacks, "items"):
            callbacks = tt.callbacks.CallbackHandler(list(callbacks or []))
        named = dict(callbacks.items())
        searching = any(isinstance(c, tt.callbacks.LRFinder) for c in named.values())
        named["divergence"] = StopOnDivergence(quietly=searching)
        optimizers.fuse(self.optimizer)
        self._first_step = True
        if not self.net.training:
            self.net.train()
        try:
            with supervised(list(named.values()), self, val_dataloader is not None):
                options = epochs, named, verbose, metrics, val_dataloader
                return super().fit_dataloader(dataloader, *options)
        finally:
            self.val_metrics.dataloader = self.batch_metrics = self.batch_loss = None

    def compute_metrics(self, data: Any, metrics: Any = None) -> dict[str, Tensor]:
        metrics = self.metrics if metrics is None else metrics
        input, target = data
        dtype = self.net.bias.dtype
        input = as_batch(input, dtype, self.device)
        target = as_batch(target, torch.promote_types(dtype, torch.float32))
        if isinstance(self.loss, ISFLoss) and target[0].is_cpu:  # A GPU would stall on this.
            self._check(*target)
        if self.device.type != "cpu":
            target = target.to_device(self.device)
        if self._first_step and torch.is_grad_enabled():
            self._first_step = False
            self._start(_survival_part(target))
        # Someone else's loss or metric may read any node.
        stock = all(type(metric) is ISFLoss for metric in metrics.values())
        out = self._forward(input, nodes_read(target[0]) if stock else None, row_count(input) == 1)
        out = out if isinstance(out, tuple) else (out,)
        return {name: metric(*out, *target) for name, metric in metrics.items()}

    def score_in_batches(self, input: Any, target: Any = None, *args: Any, **kwargs: Any) -> Any:
        input, target = input if target is None else (input, target)
        input = match_columns(input, self.net.feature_names)
        return super().score_in_batches(input, target, *args, **kwargs)

    def score_in_batches_dataloader(
        self,
        dataloader: Any,
        score_func: Any = None,
        eval_: bool = True,
        mean: bool = True,
        numpy: bool = True,
    ) -> Any:
        """The loss and metrics, averaged over rows; with `mean=False`, one value a batch."""
        if score_func is not None:
            raise NotImplementedError("Pass extra scores to `fit` as `metrics=`.")
        rows, batches = zip(*self._batch_scores(dataloader, eval_), strict=True)
        counts = torch.tensor(rows)
        sums = {k: torch.tensor([b[k] for b in batches], dtype=torch.float64) for k in self.metrics}
        scores = {name: s.sum() / counts.sum() if mean else s / counts for name, s in sums.items()}
        return {name: s.tolist() for name, s in scores.items()} if numpy else scores

    def lr_finder(
        self,
        input: Any,
        target: Any,
        batch_size: int = 256,
        lr_min: float = 1e-4,
        lr_max: float = 1.0,
        lr_range: tuple[float, float] = (1e-7, 10.0),
        n_steps: int = 100,
        tolerance: float = float("inf"),
        callbacks: Any = None,
        verbose: Any = False,
        num_workers: int = 0,
        shuffle: bool = True,
        **kwargs: Any,
    ) -> Any:
        """Sweep the learning rate, set the best one, and leave the weights as they were."""
        with self._lr_finder(lr_min, lr_max, lr_range, n_steps, tolerance, verbose) as finder:
            options = [*(callbacks or []), finder], verbose, num_workers, shuffle
            self.fit(input, target, batch_size, n_steps, *options, **kwargs)
        return finder

    @contextmanager
    def _lr_finder(
        self, lr_min: float, lr_max: float, lr_range: Any, n_steps: int, tolerance: float, _: Any
    ) -> Iterator[Any]:
        finder = tt.callbacks.LRFinder(*lr_range, n_steps, tolerance)
        with optimizers.trial(self):
            self.optimizer.drop_scheduler()
            yield finder
        best = float(finder.get_best_lr(lr_min, lr_max))
        self.optimizer.set_lr(best)
        if isinstance(self.optimizer, tt.optim.OptimWrapReinit):
            self.optimizer.init_args["lr"] = best

    def _setup_train_info(self, dataloader: Any) -> None:
        self.fit_info: dict[str, int] = {}
        with suppress(TypeError):  # An iterable loader has no length.
            self.fit_info["batches_per_epoch"] = len(dataloader)

    def _loader(self, *args: Any, **kwargs: Any) -> Any:
        return self.make_dataloader(*args, **kwargs)

    def _start(self, target: Any) -> None:
        """Give an untrained net the marginal hazard of `target`."""
        if isinstance(self.loss, ISFLoss):
            self._check(*target)
        if self.net.is_untrained() and len(target) > 1 and is_target(*target[:2]):
            weighted = len(target) > 2 and isinstance(self.loss, ISFLoss)
            parts = [part.float() for part in target[: 2 + weighted]]
            self.net.start_at(marginal_rate(self.net.causes, *parts))

    def _check(self, bounds: Tensor, *rest: Tensor) -> None:
        check_layout(bounds, rest[0] if rest else bounds)
        check_causes(int(rest[0].max()), self.net.causes)
        if 0 < self.net.cells < (reach := bounds.max().item()):
            raise ValueError(
                f"The target reaches cell {reach:g}, but the model's grid has "
                f"{self.net.cells}. Pass the same transform's `cuts` as `duration_index`."
            )

    def _forward(self, input: Any, window: Tensor | None, lone: bool) -> Any:
        with self._batch_norm_off(lone):  # One row has no batch statistics.
            return self.net(*input, window=window)

    def _batch_norm_off(self, off: bool) -> AbstractContextManager[None]:
        norms = (m for m in self.net.modules() if isinstance(m, _BatchNorm))
        return evaluating(norms) if off else nullcontext()

    def _batch_scores(self, dataloader: Any, eval_: bool) -> list[tuple[int, dict[str, float]]]:
        """Each batch's rows, and its metrics summed over them."""
        size, found = max(1, SCORED_VALUES // (2 * self.net.cells + 1)), []
        with torch.no_grad(), evaluating(self.net.modules() if eval_ else []):
            for batch in dataloader:
                chunks = [(row_count(c), self.compute_metrics(c)) for c in split(batch, size)]
                sums = {k: sum(n * float(scores[k]) for n, scores in chunks) for k in self.metrics}
                found.append((row_count(batch), sums))
        return found


def _survival_part(target: Any) -> Any:
    """ISF's own target, where a custom loss nests it as in `(y, x)`."""
    while isinstance(target[0], tuple):
        target = target[0]
    return target
