"""torchtuples' training methods, adapted to ISF's net and targets."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
import torchtuples as tt
from pycox.models.base import SurvBase
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm
from torchtuples import TupleTree
from torchtuples.callbacks import Callback, LRFinder, TrainingLogger
from torchtuples.data import DataLoaderBatch

from .._utils import validation
from .._utils.eval_mode import evaluating
from .._utils.types import Inputs
from ..data.frames import Names, check_names, column_names, match_columns
from ..data.outcomes import is_record_array
from ..data.tensors import TreeLoader, TreeRows, as_batch, as_tensor, as_tree
from ..data.trees import row_count, split
from ..hazard.likelihood import TINY
from ..hazard.memory import check_memories, recall
from ..hazard.target import Target
from ..net.encoding import encode
from ..net.isf_net import ISFNet
from ..net.loss import ISFLoss
from . import examples, optimizers
from .callbacks import StopOnDivergence
from .inference import BATCH_SIZE
from .loaders import (
    Loader,
    batches_in,
    input_names,
    keep_memories,
    label,
    memories,
    names_in,
    outcomes_in,
    split_pair,
)
from .rate_finding import RateFinding
from .small_steps import fitting_threads
from .starting import first_rows
from .supervision import supervised

SCORED_VALUES = 2**22  # Logits held at once when scoring.

type Metric = Callable[..., Tensor]
type Metrics = Mapping[str, Metric] | Iterable[Metric] | Metric | None
type Callbacks = Mapping[str, Callback] | Iterable[Callback] | None
type Optimizer = tt.optim.OptimWrap | torch.optim.Optimizer | Callable[..., object]


class BatchScores(NamedTuple):
    subjects: float
    sums: dict[str, float]  # Each metric, summed over them.


class Training(RateFinding, SurvBase):
    """The training half of `ISF`."""

    net: ISFNet
    _checked_whole = False  # In a fit whose rows were checked at once, so that no step need be.
    _mean_weight: float | None = None  # Of the rows, during a fit.
    _example: tuple[Inputs, ...] | None = None  # For export.

    @property
    def optimizer(self) -> tt.optim.OptimWrap:
        return self._optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer) -> None:
        tt.Model.optimizer.fset(self, optimizer)
        optimizers.adopt(self._optimizer, self.net.head.parameters())

    @staticmethod
    def make_dataloader(
        data: Inputs, batch_size: int, shuffle: bool, num_workers: int = 0, **kwargs: Any
    ) -> Loader:
        tree = as_tree(data)
        batch_size = validation.count(batch_size, "batch_size")
        if kwargs:
            tensors = tree.apply(as_tensor)
            loader = tt.make_dataloader(tensors, batch_size, shuffle, num_workers, **kwargs)
        elif num_workers:
            loader = DataLoaderBatch(TreeRows(*tree), batch_size, shuffle, num_workers=num_workers)
        else:
            loader = TreeLoader(tree, batch_size, shuffle)
        return label(loader, data)

    def fit(
        self,
        input: Inputs,
        target: Inputs | None = None,
        batch_size: int = 256,
        epochs: int = 1,
        callbacks: Callbacks = None,
        verbose: bool = True,
        num_workers: int = 0,
        shuffle: bool = True,
        metrics: Metrics = None,
        val_data: Inputs | None = None,
        val_batch_size: int = BATCH_SIZE,
        **kwargs: Any,
    ) -> TrainingLogger:
        """Train the net, as any pycox model's is.

        Arguments:
            input: an array, frame, tensor or `PackedSequence`, or a tuple or dict of them. A
                dict's entries reach the encoder by keyword.
            target: from `label_transform`; if None, `input` is `(input, target)`.
            batch_size: the rows of one step.
            epochs: the most passes over the rows.
            callbacks: torchtuples', or ours.
            verbose: print each epoch's scores.
            num_workers: processes that load the batches.
            shuffle: draw a new order each epoch.
            metrics: further functions to log, with the loss's arguments.
            val_data: `(input, target)`, or a loader, to score after each epoch.
            val_batch_size: the rows scored at once.
            kwargs: for `torchtuples.make_dataloader`.

        Returns:
            The log, which is also `model.log`.
        """
        known = self.net.feature_names
        input, target = self._read_pair(
            input if target is None else (input, target), "`input`", known
        )
        names = known or column_names(input)
        loader = self._loader((input, target), batch_size, shuffle, num_workers, **kwargs)
        if val_data is not None and not tt.utils.is_dl(val_data):
            val_data = self._read_pair(val_data, "`val_data`", names)
            val_data = self._loader(val_data, val_batch_size, False, num_workers, **kwargs)
        return self.fit_dataloader(loader, epochs, callbacks, verbose, metrics, val_data)

    def fit_dataloader(
        self,
        dataloader: Loader,
        epochs: int = 1,
        callbacks: Callbacks = None,
        verbose: bool = True,
        metrics: Metrics = None,
        val_dataloader: Loader | None = None,
    ) -> TrainingLogger:
        """Train the net on batches that you load yourself.

        Arguments:
            dataloader: gives `(input, target)` batches.
            epochs: the most passes over the loader.
            callbacks: torchtuples', or ours.
            verbose: print each epoch's scores.
            metrics: further functions to log, with the loss's arguments.
            val_dataloader: batches to score after each epoch.

        Returns:
            The log, which is also `model.log`.
        """
        validation.count(epochs, "epochs", least=0)
        known = self.net.feature_names
        names = known or input_names(dataloader)
        self._example = None
        threads = fitting_threads(self.net, dataloader)
        dataloader = self._begin(dataloader, val_dataloader)
        named = name_callbacks(callbacks)
        sweeps = [callback for callback in named.values() if isinstance(callback, LRFinder)]
        for sweep in sweeps:
            sweep.batches = dataloader
        named["divergence"] = StopOnDivergence(quietly=bool(sweeps))
        optimizers.fuse(self.optimizer)
        if not self.net.training:
            self.net.train()
        try:
            self.net.feature_names = names
            validates = val_dataloader is not None
            with (
                supervised(list(named.values()), self.log, validates),
                optimizers.fresh_casts(),
                optimizers.quick_steps(self.optimizer),
                self.net.head._sparing_heaps(),
                torch.enable_grad(),
                threads,
            ):
                return super().fit_dataloader(
                    dataloader, epochs, named, verbose, metrics, val_dataloader
                )
        finally:
            self.val_metrics.dataloader = self.batch_metrics = self.batch_loss = None
            self._checked_whole = False
            self._mean_weight = None
            if not self.log.epoch:  # Nothing was learned from these columns.
                self.net.feature_names = known

    def compute_metrics(
        self, data: Inputs, metrics: Mapping[str, Metric] | None = None
    ) -> dict[str, Tensor]:
        metrics = self.metrics if metrics is None else metrics
        dtype = self.net.bias.dtype
        input, target = split_pair(data)
        checked = self._checked_whole and torch.is_grad_enabled()
        if not checked:
            check_memories(recall(target), self.net.grid)
            input = match_columns(input, self.net.feature_names)
        input = as_batch(input, dtype, self.device, checked)
        target = as_batch(target, torch.promote_types(dtype, torch.float32), checked=checked)
        # Someone else's loss or metric may read any node.
        stock = all(type(metric) is ISFLoss for metric in metrics.values())
        if not checked and isinstance(self.loss, ISFLoss) and target[0].is_cpu:
            Target.read(target).check(self.net.cells, self.net.causes)
        if self._is_weighted(target):
            # A step is unbiased only if the scale is the same for all batches.
            scale = self._mean_weight if torch.is_grad_enabled() else None
            weights = target[2] / (scale or target[2].mean().clamp(min=TINY))
            target = TupleTree([*target[:2], weights, *target[3:]])
        if self.device.type != "cpu":
            target = target.to_device(self.device)
        out = self._forward(input, Target.read(target) if stock else None, row_count(input) == 1)
        self._example = self._example or examples.blank(input)
        outputs = out if isinstance(out, tuple) else (out,)
        return {
            name: outputs[0] if stock else metric(*outputs, *target)
            for name, metric in metrics.items()
        }

    def score_in_batches(
        self, input: Inputs, target: Inputs | None = None, *args: Any, **kwargs: Any
    ) -> dict[str, float]:
        pair = input if target is None else (input, target)
        input, target = self._read_pair(pair, "`input`", self.net.feature_names)
        return super().score_in_batches(input, target, *args, **kwargs)

    def score_in_batches_dataloader(
        self,
        dataloader: Loader,
        score_func: None = None,
        eval_: bool = True,
        mean: bool = True,
        numpy: bool = True,
    ) -> Mapping[str, Tensor | float | list[float]]:
        """The loss and the metrics of the last fit.

        Arguments:
            dataloader: gives `(input, target)` batches.
            score_func: not supported, as in torchtuples.
            eval_: turn dropout and batch statistics off.
            mean: average over all subjects, or else give one value a batch.
            numpy: give plain numbers, or else tensors.

        Returns:
            Each score by name.
        """
        if score_func is not None:
            raise NotImplementedError("Pass extra scores to `fit` as `metrics=`.")
        self._check_loader(dataloader)
        batches = self._batch_scores(dataloader, eval_)
        subjects = torch.from_numpy(np.array([batch.subjects for batch in batches]))
        scores = {}
        for name in self.metrics:
            sums = torch.from_numpy(np.array([batch.sums[name] for batch in batches]))
            scores[name] = sums.sum() / subjects.sum() if mean else sums / subjects
        return {name: score.tolist() for name, score in scores.items()} if numpy else scores

    def _setup_train_info(self, dataloader: Loader) -> None:
        batches = batches_in(dataloader)
        self.fit_info = {} if batches is None else {"batches_per_epoch": batches}

    def _loader(
        self, data: Inputs, batch_size: int, shuffle: bool, num_workers: int, **kwargs: Any
    ) -> Loader:
        return self.make_dataloader(data, batch_size, shuffle, num_workers, **kwargs)

    def _read_pair(self, data: Inputs, name: str, names: Names) -> tuple[Inputs, Inputs]:
        input, target = split_pair(data, name)
        if is_record_array(target):
            raise TypeError("Turn outcomes into a target first: labtrans.fit_transform(y).")
        return match_columns(input, names), target

    def _begin(self, dataloader: Loader, val_dataloader: Loader | None) -> Loader:
        """Settle the grid and, in an untrained net, the marginal hazard. Train on the result."""
        check_names(names_in(dataloader), self.net.feature_names)
        head = self.net.head
        untrained = head.is_untrained()
        checked = isinstance(dataloader, TreeLoader) and dataloader.checked
        for loader in dataloader, val_dataloader:
            keep_memories(loader)
        dataloader, input, parts = first_rows(dataloader)
        target = self._read_first(parts)
        head._settle_grid(memories(dataloader))
        if val_dataloader is not None:
            self._check_loader(val_dataloader)
        if target is not None:
            target.check(head.cells, head.causes)
            self._mean_weight = float(target.row_weights.double().mean())
        if head.projection is None and (untrained or not self.log.epoch):
            self._take_width(input)
        optimizers.adopt(self.optimizer, head.parameters())
        if untrained and target is not None:
            head._start(target)
        elif untrained:
            validation.warn(
                "No target of `label_transform` leads these batches, so the net starts from a "
                "constant hazard. Call `model.net.start_from(target)` first."
            )
        self._checked_whole = checked
        return dataloader

    def _take_width(self, input: Inputs) -> None:
        """Project the encoder's output, if it has not the head's width."""
        head = self.net.head
        batch = as_batch(match_columns(input, self.net.feature_names), head.bias.dtype, self.device)
        with torch.no_grad(), evaluating(self.net.modules()):
            encoded, *_ = encode(self.net.encoder, batch, head.bias.dtype)
        if encoded.shape[-1] != head.width:
            head._take_width(encoded.shape[-1])

    def _read_first(self, parts: TupleTree) -> Target | None:
        """A custom loss may take another kind of target, or more than ours."""
        if isinstance(self.loss, ISFLoss):
            return Target.read(parts).to(torch.device("cpu"))
        ours = parts[: 3 if self._is_weighted(parts) else 2]
        return Target.read(ours).to(torch.device("cpu")) if Target.fits(parts) else None

    def _is_weighted(self, target: Sequence[object]) -> bool:
        """A custom loss declares that the third array holds weights by calling it `weights`."""
        if len(target) < 3 or not Target.fits(target):
            return False
        loss = self.loss.forward if isinstance(self.loss, torch.nn.Module) else self.loss
        return isinstance(self.loss, ISFLoss) or "weights" in inspect.signature(loss).parameters

    def _check_loader(self, loader: Loader) -> None:
        check_names(names_in(loader), self.net.feature_names)
        check_memories(memories(loader), self.net.grid)

    def _forward(
        self, input: TupleTree, target: Target | None, lone: bool
    ) -> Tensor | tuple[Tensor, ...]:
        """The stock loss if there is a `target`, and otherwise the net's outputs."""
        with self._batch_norm_off(lone):  # One row has no batch statistics.
            return self.net(*input, _target=target)

    def _batch_norm_off(self, off: bool) -> AbstractContextManager[None]:
        norms = (module for module in self.net.modules() if isinstance(module, _BatchNorm))
        return evaluating(norms) if off else nullcontext()

    def _batch_scores(self, dataloader: Loader, eval_: bool) -> list[BatchScores]:
        # Only in our own loaders is each row known to be one subject.
        cut = isinstance(dataloader, TreeLoader)
        size = max(1, SCORED_VALUES // self.net.logits_per_row)
        found = []
        with torch.no_grad(), evaluating(self.net.modules() if eval_ else []):
            for batch in dataloader:
                sums = dict.fromkeys(self.metrics, 0.0)
                subjects = 0.0
                for chunk in split(batch, size) if cut else [batch]:
                    target = as_batch(split_pair(chunk)[1], torch.float32, checked=True)
                    own = (
                        float(target[2].sum()) if self._is_weighted(target) else outcomes_in(chunk)
                    )
                    subjects += own
                    for name, score in self.compute_metrics(chunk).items():
                        sums[name] += own * float(score)
                found.append(BatchScores(subjects, sums))
        return found


def name_callbacks(callbacks: Callbacks) -> dict[str, Callback]:
    if isinstance(callbacks, Mapping | tt.callbacks.CallbackHandler):
        return dict(callbacks.items())
    return dict(tt.callbacks.CallbackHandler(list(callbacks or [])).items())
