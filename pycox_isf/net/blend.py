"""The estimator's model: an additive hazard and some nets, which scale one marginal hazard."""

import copy
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..hazard.grid import Grid
from ..hazard.likelihood import TINY, inverse_softplus, scaled
from .additive import Basis, Design, Details
from .batched import BatchedISF
from .features import FeatureMap, Features
from .shrinkage import Shrinkage


class Blend(nn.Module):
    """The members' weighted mean log hazard. They work on stages, and this answers on the grid.

    Arguments:
        cuts: the grid's.
        marginal: the hazard per position at the grid's nodes, [causes, nodes].
        spread: carries hazard ratios from the stages' nodes to those.
        features: what the members see of the prepared columns.
        basis, mode: the additive hazard's terms, and its coefficients [causes, terms].
        deviations: draws from its posterior, less the mode.
        details: draws of what its basis is too coarse for.
        of_categories: which coefficients are those of flags and levels. Every net adds these.
        nets: the other members.
        weights: the additive hazard's, then each net's.
        shrinkage: what `unshrunk` needs.
    """

    marginal: Tensor
    spread: Tensor
    mode: Tensor
    deviations: Tensor
    of_categories: Tensor
    weights: Tensor
    shift: Tensor | None = None  # Coefficients that every member adds.

    def __init__(
        self,
        cuts: list[float],
        marginal: Tensor,
        spread: Tensor,
        features: FeatureMap,
        basis: Basis,
        mode: Tensor,
        deviations: Tensor,
        details: Details,
        of_categories: Tensor,
        nets: BatchedISF,
        weights: Tensor,
        shrinkage: Shrinkage | None = None,
    ) -> None:
        super().__init__()
        self.cuts = cuts
        self.grid = Grid(cuts)
        self.causes = len(marginal)
        self.features = features
        self.basis = basis
        self.details = details
        self.nets = nets
        self.shrinkage = shrinkage
        self.register_buffer("marginal", marginal.float())
        self.register_buffer("spread", spread.float())
        self.register_buffer("mode", mode.float())
        self.register_buffer("deviations", deviations.float().contiguous())
        self.register_buffer("of_categories", of_categories)
        self.register_buffer("weights", weights.float())

    @property
    def logits_per_row(self) -> int:
        return self.marginal.numel()

    def predict(self, x: Tensor) -> Tensor:
        """The logits [n, causes, nodes]."""
        features = self.features(x)
        return self._logits(self.mean(features, self.basis(features)))

    def draws(self, x: Tensor) -> Iterator[tuple[float, Tensor]]:
        """Weighted logits, each of the hazard moved by one draw from the additive posterior."""
        features = self.features(x)
        design = self.basis(features)
        mean = self.mean(features, design)
        details = self.details(self.basis.points(features), self.basis.missed(design))
        for deviation, detail in zip(self.deviations, details, strict=True):
            moved = mean + design.log_ratios(deviation) + detail[..., None]
            yield 1 / len(self.deviations), self._logits(moved)

    def mean(self, features: Features, design: Design) -> Tensor:
        """The log ratios on the stages, [n, causes, nodes]."""
        categories = design.steady_part(self.mode * self.of_categories)
        nets = self.nets(features) + categories[..., None]
        members = torch.cat([design.log_ratios(self.mode)[None], nets])
        mean = torch.tensordot(self.weights, members, 1)
        return mean if self.shift is None else mean + design.log_ratios(self.shift)

    def can_unshrink(self, column: int) -> bool:
        return self.shrinkage is not None and column in self.shrinkage.owners

    def unshrunk(self, columns: list[int]) -> Blend:
        """A copy with a vague prior on these columns' own terms."""
        twin = copy.deepcopy(self)
        if self.shrinkage is not None:
            twin.shift, twin.deviations = self.shrinkage.lifted(columns, self.mode, self.deviations)
        return twin

    def _logits(self, log_ratios: Tensor) -> Tensor:
        rates = self.marginal * (scaled(1, log_ratios) @ self.spread)
        return inverse_softplus(rates.clamp(min=TINY))
