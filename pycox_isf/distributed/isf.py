"""`ISF` and its label transform, across ranks."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torchtuples import TupleTree, tuplefy
from torchtuples.callbacks import TrainingLogger

from .._utils.eval_mode import evaluating
from .._utils.types import Device, File, Inputs, Path, Values, Vector
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.tensors import as_tree
from ..data.trees import row_count
from ..data.weights import read_weights
from ..hazard.target import Target
from ..model.isf import ISF
from ..model.labels import LabTransISF, flattened
from ..model.loaders import Loader, label, memories
from ..model.supervision import Watcher
from ..model.training import (
    BatchScores,
    Callbacks,
    Metric,
    Metrics,
    Optimizer,
    name_callbacks,
)
from . import ranks
from .loaders import Divided, Lockstep, all_ranks_hold


class PooledLabels(LabTransISF):
    """Lays one grid on the outcomes of all ranks."""

    _mean_weight = 1.0

    def fit(
        self,
        durations: OutcomesLike | Vector,
        events: Vector | None = None,
        *,
        weights: Vector | None = None,
        mask: Values | None = None,
    ) -> Self:
        y, weights, _ = flattened(durations, events, weights, mask)
        shards = ranks.distinct((y.to_records(), read_weights(weights, len(y))))
        pooled, pooled_weights = (np.concatenate(parts) for parts in zip(*shards, strict=True))
        self._mean_weight = np.average(pooled_weights, weights=Outcomes.read(pooled).counts)
        return super().fit(pooled, weights=pooled_weights)

    def _weigh(self, y: Outcomes, weights: Vector | None) -> tuple[Outcomes, np.ndarray]:
        # A shard's own mean would reweight the shards.
        return y, y.counts * read_weights(weights, len(y)) / self._mean_weight


class DistributedISF(ISF):
    """The same model on PyTorch's DistributedDataParallel. Every rank runs the same script.

    `batch_size` is that of all ranks together. If every rank passes `fit` the same rows, each
    batch is divided among them; otherwise, and in `fit_dataloader`, each holds its own shard, of
    any size. Rank 0 alone prints and writes files.

    Arguments:
        net, optimizer, args, kwargs: as for `ISF`.
        device: by default this rank's GPU, if there is one.
    """

    label_transform = PooledLabels
    _parallel: DistributedDataParallel | None = None
    _steps: Lockstep | None = None  # Set during a fit.

    def __init__(
        self,
        net: nn.Module | Path,
        optimizer: Optimizer | None = None,
        device: Device = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        ranks.join()
        super().__init__(net, optimizer, ranks.own_device(device), *args, **kwargs)

    def fit_dataloader(
        self,
        dataloader: Loader,
        epochs: int = 1,
        callbacks: Callbacks = None,
        verbose: bool = True,
        metrics: Metrics = None,
        val_dataloader: Loader | None = None,
    ) -> TrainingLogger:
        named = name_callbacks(callbacks)
        for callback in named.values():
            if isinstance(callback, Watcher) and not ranks.is_writer():
                callback.rm_file = False
        verbose = ranks.is_writer() and verbose
        try:
            log = super().fit_dataloader(
                dataloader, epochs, named, verbose, metrics, val_dataloader
            )
        finally:
            self._parallel = self._steps = None
        # The writer alone has read the best weights.
        ranks.copy_from_writer(*self.net.parameters(), *self.net.buffers())
        return log

    def compute_metrics(
        self, data: Inputs, metrics: Mapping[str, Metric] | None = None
    ) -> dict[str, Tensor]:
        scores = super().compute_metrics(data, metrics)
        if self._steps is None or not torch.is_grad_enabled():
            return scores
        # The value is the global batch's, so all ranks log and decide alike. DDP averages the
        # gradients, so each is scaled to its rank's share of the rows.
        values = [torch.as_tensor(score, device=self.device).float() for score in scores.values()]
        own = torch.stack(values) * self._steps.share
        total = own.detach().clone()
        dist.all_reduce(total, group=ranks.group(self.device.type))
        gradient_only = (own - own.detach()) * dist.get_world_size()
        return dict(zip(scores, total + gradient_only, strict=True))

    def save(self, path: Path) -> None:
        if ranks.is_writer():
            super().save(path)

    def save_net(self, path: File, **kwargs: Any) -> None:
        if ranks.is_writer():
            super().save_net(path, **kwargs)

    def save_model_weights(self, path: File, **kwargs: Any) -> None:
        if ranks.is_writer():
            super().save_model_weights(path, **kwargs)

    def load_model_weights(self, path: File, **kwargs: Any) -> None:
        if ranks.is_writer() or self._steps is None:
            super().load_model_weights(path, **kwargs)

    def _loader(
        self, data: Inputs, batch_size: int, shuffle: bool, num_workers: int, **kwargs: Any
    ) -> Loader:
        tree = as_tree(data)
        if all_ranks_hold(tree):
            return label(Divided(tree, batch_size, shuffle), data)
        # In proportion, so that the shards end together.
        share = row_count(tree) / sum(ranks.gathered(row_count(tree)))
        size = max(1, round(batch_size * share))
        return self.make_dataloader(data, size, shuffle, num_workers, **kwargs)

    def _begin(self, dataloader: Loader, val_dataloader: Loader | None) -> Loader:
        remembered = [cuts.tolist() for cuts in memories(dataloader)]
        if not ranks.agree(remembered[:1] if self.duration_index is None else self.duration_index):
            raise ValueError("The ranks have different grids. Use DistributedISF.label_transform.")
        self._steps = Lockstep(super()._begin(dataloader, val_dataloader))
        return self._steps

    def _read_first(self, parts: TupleTree) -> Target | None:
        own = super()._read_first(parts)
        if own is None or not (self.net.is_untrained() or own.weights is not None):
            return own
        shards = ranks.distinct([part.numpy() for part in own.parts])
        return Target(
            *(torch.from_numpy(np.concatenate(part)) for part in zip(*shards, strict=True))
        )

    def _forward(
        self, input: TupleTree, target: Target | None, lone: bool
    ) -> Tensor | tuple[Tensor, ...]:
        if self._steps is None or not torch.is_grad_enabled():
            return super()._forward(input, target, lone)
        if self._parallel is None:
            self._parallel = DistributedDataParallel(
                self.net,
                process_group=ranks.group(self.device.type),
                find_unused_parameters=self._has_unused(input),
            )
        with self._batch_norm_off(lone or not self._steps.share):
            return self._parallel(*input, _target=target)

    def _has_unused(self, input: TupleTree) -> bool:
        """Whether some weight has no part in the output. DDP's own search costs at every step."""
        # Dropout draws nothing and batch norm learns nothing, but cuDNN's RNNs have a gradient
        # only in training mode.
        with evaluating(m for m in self.net.modules() if not isinstance(m, nn.RNNBase)):
            totals = [out.sum() for out in tuplefy(self.net(*input)).flatten() if out.requires_grad]
            trained = [weights for weights in self.net.parameters() if weights.requires_grad]
            gradients = torch.autograd.grad(totals, trained, allow_unused=True)
        return any(ranks.gathered(any(gradient is None for gradient in gradients)))

    def _batch_scores(self, dataloader: Loader, eval_: bool) -> list[BatchScores]:
        if self._steps is None:
            return super()._batch_scores(dataloader, eval_)
        ranks.copy_from_writer(*self.net.buffers())
        by_rank = ranks.gathered(super()._batch_scores(dataloader, eval_))
        return [batch for own in by_rank for batch in own]
