"""The targets from which an untrained net takes its marginal hazard."""

import torch
from torchtuples import TupleTree

from .._utils.types import Inputs
from ..data.tensors import TreeLoader, as_batch
from ..data.trees import take
from ..hazard.target import Target
from .loaders import Loader, ReadAhead, split_pair

ENOUGH_ROWS = 100_000
MAX_HELD_BYTES = 2**28


def first_rows(loader: Loader) -> tuple[Loader, Inputs, TupleTree]:
    """A loader that stands in for this one, some input, and as many targets as are at hand."""
    if isinstance(loader, TreeLoader):
        input, _ = split_pair(loader.tree)
        return loader, take(input, slice(2)), _survival_target(loader.tree)
    ahead = ReadAhead(loader, ENOUGH_ROWS, MAX_HELD_BYTES)
    if not ahead.held:
        raise ValueError("The loader gives no batches.")
    input, _ = split_pair(ahead.held[0])
    targets = [_survival_target(batch) for batch in ahead.held]
    if not Target.fits(targets[0]):
        return ahead, input, targets[0]
    # After its bounds, events and weights, a custom loss may take anything.
    alike = 3 if len(targets[0]) > 2 and Target.fits([targets[0][0], targets[0][2]]) else 2
    parts = zip(*(Target.read(target[:alike]).parts for target in targets), strict=True)
    return ahead, input, TupleTree(map(torch.cat, parts))


def _survival_target(batch: Inputs) -> TupleTree:
    """ISF's own target, also where a custom loss nests it as in `(y, x)`."""
    _, target = split_pair(batch)
    while isinstance(target, tuple | list) and isinstance(target[0], tuple | list):
        target = target[0]
    return as_batch(target, torch.float32)
