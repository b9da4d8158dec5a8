"""Data-parallel training under `torchrun`: import `DistributedISF` in place of `ISF`."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from joblib import hash as digest
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from .callbacks import Watcher
from .inputs import TreeLoader, row_count, take
from .labels import LabTransISF
from .model import ISF, Path
from .outcomes import as_outcomes, as_weights


class PooledLabels(LabTransISF):
    """Lays one grid on the outcomes of all ranks."""

    def fit(self, durations: Any, events: Any = None, *, weights: Any = None) -> LabTransISF:
        y = as_outcomes(durations, events)
        shards = _distinct((y, as_weights(weights, len(y))))
        pooled, weights = (np.concatenate(parts) for parts in zip(*shards, strict=True))
        self._mean_weight = float(weights.mean())
        return super().fit(pooled, weights=weights)

    def _unit_weight(self, weights: np.ndarray) -> float:
        return getattr(self, "_mean_weight", 1.0)  # A shard's own mean would reweight the shards.


class DistributedISF(ISF):
    """`ISF` on PyTorch's DistributedDataParallel. Every rank runs the same script.

    `batch_size` is that of all ranks together. If every rank passes `fit` the same rows, each
    batch is divided among them; otherwise, and in `fit_dataloader`, each holds its own shard, of
    any size. Rank 0 alone prints and writes files.
    """

    label_transform = PooledLabels
    _parallel: DistributedDataParallel | None = None
    _steps: "_Lockstep | None" = None

    def __init__(
        self, net: Any, optimizer: Any = None, device: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        _join()
        if device is None and torch.cuda.is_available():
            device = torch.cuda.current_device()
        super().__init__(net, optimizer, device, *args, **kwargs)

    def fit_dataloader(
        self,
        dataloader: Any,
        epochs: int = 1,
        callbacks: Any = None,
        verbose: Any = True,
        metrics: Any = None,
        val_dataloader: Any = None,
    ) -> Any:
        if len(_distinct(self.duration_index)) > 1:
            raise ValueError("The ranks have different grids. Use DistributedISF.label_transform.")
        listed = callbacks.values() if hasattr(callbacks, "values") else callbacks or []
        for watcher in listed:
            if isinstance(watcher, Watcher) and not _writes():
                watcher.rm_file = False
        self._steps = _Lockstep(dataloader)
        try:
            options = callbacks, _writes() and verbose, metrics, val_dataloader
            log = super().fit_dataloader(self._steps, epochs, *options)
        finally:
            self._parallel = self._steps = None
        _from_writer(*self.net.parameters(), *self.net.buffers())  # It alone read the best weights.
        return log

    def compute_metrics(self, data: Any, metrics: Any = None) -> dict[str, Tensor]:
        scores = super().compute_metrics(data, metrics)
        if self._steps is None or not torch.is_grad_enabled():
            return scores
        # The value is the global batch's, so all ranks log and decide alike. DDP averages the
        # gradients, so each is scaled to its rank's share of the rows.
        own = (
            torch.stack([torch.as_tensor(s, device=self.device).float() for s in scores.values()])
            * self._steps.share
        )
        total = own.detach().clone()
        dist.all_reduce(total)
        return dict(zip(scores, total + (own - own.detach()) * dist.get_world_size(), strict=True))

    def save(self, path: Path) -> None:
        if _writes():
            super().save(path)

    def save_net(self, path: Path, **kwargs: Any) -> None:
        if _writes():
            super().save_net(path, **kwargs)

    def save_model_weights(self, path: Path, **kwargs: Any) -> None:
        if _writes():
            super().save_model_weights(path, **kwargs)

    def load_model_weights(self, path: Path, **kwargs: Any) -> None:
        if _writes() or self._steps is None:
            super().load_model_weights(path, **kwargs)

    def _loader(self, data: Any, batch_size: int, shuffle: bool, *args: Any, **kwargs: Any) -> Any:
        tree = self.make_dataloader(data, batch_size, shuffle).tree
        if len(_distinct(_fingerprint(tree))) == 1:
            return _Divided(tree, batch_size, shuffle)
        shares = _gathered(row_count(tree))  # In proportion, so that the shards end together.
        size = max(1, round(batch_size * row_count(tree) / sum(shares)))
        return self.make_dataloader(tree, size, shuffle, *args, **kwargs)

    def _start(self, target: Any) -> None:
        shards = _distinct([part.cpu().numpy() for part in target])
        pooled = [torch.tensor(np.concatenate(parts)) for parts in zip(*shards, strict=True)]
        super()._start(pooled)

    def _forward(self, input: Any, window: Tensor | None, lone: bool) -> Any:
        if self._steps is None or not torch.is_grad_enabled():
            return super()._forward(input, window, lone)
        if self._parallel is None:
            self._parallel = DistributedDataParallel(self.net, broadcast_buffers=False)
        with self._batch_norm_off(lone or not self._steps.share):
            return self._parallel(*input, window=window)

    def _batch_scores(self, dataloader: Any, eval_: bool) -> list[tuple[int, dict[str, float]]]:
        if self._steps is None:
            return super()._batch_scores(dataloader, eval_)
        _from_writer(*self.net.buffers())
        return [
            batch for own in _gathered(super()._batch_scores(dataloader, eval_)) for batch in own
        ]


class _Divided(TreeLoader):
    """This rank's part of each batch of rows that all ranks hold."""

    def __iter__(self) -> Any:
        rows = row_count(self.tree)
        order = torch.randperm(rows) if self.shuffle else torch.arange(rows)
        if self.shuffle:
            _from_writer(order)
        parts = (b[dist.get_rank() :: dist.get_world_size()] for b in order.split(self.batch_size))
        return (take(self.tree, part) for part in parts if len(part))


class _Lockstep:
    """Steps until every rank's loader ends; one that has ended repeats a batch at no weight."""

    def __init__(self, loader: Any) -> None:
        self.loader, self.share = loader, 0.0
        lengths = _gathered(len(loader) if _has_length(loader) else None)
        self.length = None if None in lengths else max(lengths)

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("An iterable loader has no length.")
        return self.length

    def __iter__(self) -> Iterator[Any]:
        batches, last = iter(self.loader), None
        while True:
            batch = next(batches, None)
            last, rows = (last, 0) if batch is None else (batch, row_count(batch))
            counts = torch.tensor([rows, last is None])
            dist.all_reduce(counts, group=_host_group())
            if counts[1]:
                raise ValueError("A rank has no rows to train on. Use fewer ranks.")
            if not counts[0]:
                return
            self.share = rows / int(counts[0])
            yield last


def _has_length(loader: Any) -> bool:
    return hasattr(getattr(loader, "dataset", loader), "__len__")


def _join() -> None:
    if dist.is_initialized():
        return
    if "RANK" not in os.environ:
        raise RuntimeError("Start this script with torchrun, or use ISF for a single process.")
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")


@cache
def _host_group() -> Any:
    """For CPU tensors, which a group that the user made with NCCL alone cannot carry."""
    return None if "gloo" in dist.get_backend_config() else dist.new_group(backend="gloo")


def _writes() -> bool:
    return dist.get_rank() == 0


def _from_writer(*tensors: Tensor) -> None:
    for tensor in tensors:
        dist.broadcast(tensor.data, 0, _host_group() if tensor.is_cpu else None)


def _gathered(value: Any) -> list[Any]:
    _join()
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def _distinct(value: Any) -> list[Any]:
    """Every rank's value, or just this one if they are all the same."""
    return [value] if len(set(_gathered(digest(value)))) == 1 else _gathered(value)


def _fingerprint(tree: Any) -> Any:
    rows = row_count(tree)
    sample = take(tree, slice(None, None, rows // 1000 + 1)).flatten()
    return rows, [np.array(leaf.cpu() if torch.is_tensor(leaf) else leaf) for leaf in sample]
