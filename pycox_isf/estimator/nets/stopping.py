"""Early stopping for each member of a batched net."""

import copy

import torch

from .batched import BatchedISF
from .batches import HeldOut

MAX_NOISE_NATS = 2
EVENTS_PER_NAT = 50


class Stopping:
    """Keeps each member's `best` weights, until it has not improved for `patience` rounds."""

    def __init__(self, nets: BatchedISF, held_out: HeldOut, patience: int) -> None:
        self.nets = nets
        self.current = nets.in_use
        self.best = copy.deepcopy(nets)
        self.held_out = held_out
        self.patience = patience
        happened = held_out.batch.observed.target.events.view_as(held_out.weights) > 0
        # Stopping for what chance alone moves the likelihood would shrink real effects.
        events = (held_out.weights * happened).sum(1).cpu()
        self.noise = (events / EVENTS_PER_NAT).clamp(max=MAX_NOISE_NATS)
        self.highest = torch.full_like(events, -torch.inf)
        self.waited = torch.zeros_like(events)

    def all_have_stopped(self) -> bool:
        scores = self.held_out.scores(self.held_out.batch.log_ratios(self.nets))
        going = self.waited < self.patience
        improved = going & (scores > self.highest)
        self.highest = scores.where(improved, self.highest)
        self.waited = (self.waited + 1) * ~improved
        kept = going & (scores >= self.highest - self.noise)
        for best, current in zip(self.best.in_use, self.current, strict=True):
            best[kept] = current[kept]
        return bool((self.waited >= self.patience).all())
