"""Build the nets, and train them."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ...model.callbacks import averaging_step
from ..likelihood import Rows
from ..progress import Progress
from ..time_axis import TimeAxis
from ..views import View
from .adamw import AdamW
from .batched import BatchedISF, time_code
from .batches import Dealer, HeldOut
from .plan import Plan
from .stopping import Stopping

HIDDEN = 128
WIDTH = 32
MAX_SINES = 88  # Over all numbers.
MAX_FREQUENCIES = 12  # For one number.
DROPOUT = 0.4
AVERAGED_STEPS = 10
AVERAGED_SHARE = 0.1  # Of the steps so far, where that is more.


def new_nets(
    rows: Rows, view: View, time: TimeAxis, members: int, generator: torch.Generator
) -> BatchedISF:
    nets = BatchedISF(
        members=members,
        values=view.seen_by_nets,
        ranks=view.ranked,
        frequencies=int(np.clip(MAX_SINES // max(view.ranked, 1), 1, MAX_FREQUENCIES)),
        levels=len(view.level_columns),
        level_columns=rows.features.levels.shape[1],
        hidden=HIDDEN,
        width=WIDTH,
        causes=len(time.marginal),
        code=torch.cat([time_code(time.clock), time.marks.T], 1),
    )
    nets.initialise(rows.features, generator)
    return nets


def train(
    nets: BatchedISF, dealer: Dealer, held_out: HeldOut, plan: Plan, progress: Progress
) -> BatchedISF:
    """Each member's moving average of its weights, as it was at its best."""
    optimiser = AdamW(nets.in_use, plan.rate, plan.decay)
    stopping = Stopping(copy.deepcopy(nets).requires_grad_(False), held_out, plan.patience)
    masks = _dropout_masks(nets, plan.batch_size, dealer.rng)
    batches = dealer.batches(plan.batch_size)
    taken = 0
    for _ in progress.of(range(plan.rounds), plan.rounds):
        for _ in range(plan.steps):
            optimiser.step(next(batches).gradients(nets, next(masks)))
            taken += 1
            span = max(AVERAGED_STEPS, AVERAGED_SHARE * taken)
            averaging_step(stopping.current, optimiser.weights, taken, span)
        if stopping.all_have_stopped():
            break
    return stopping.best


def _dropout_masks(nets: BatchedISF, rows: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Windows on one long mask, since drawing a new one would cost as much as the layer."""
    size = nets.members * rows * nets.hidden
    kept = rng.random(2 * size, np.float32) >= DROPOUT
    pool = torch.from_numpy(kept).to(nets.first) / (1 - DROPOUT)
    while True:
        start = int(rng.integers(size))
        yield pool[start : start + size].view(nets.members, rows, nets.hidden)
