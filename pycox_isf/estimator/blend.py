"""The estimator's model: an additive hazard and some nets, which scale one marginal hazard."""

import copy
from collections.abc import Iterator

from torch import Tensor, nn

from ..hazard.grid import Grid
from ..hazard.likelihood import TINY, inverse_softplus, scaled
from ..model.blueprints import saved
from .additive.basis import Basis, Design, Details
from .features import FeatureMap, Features
from .nets.batched import BatchedISF
from .shrinkage import Shrinkage


@saved
class Blend(nn.Module):
    """The members' weighted mean log hazard.

    Arguments:
        cuts: the grid's.
        marginal: the hazard per position at the grid's nodes, [causes, nodes].
        features: what the members see of the prepared columns.
        basis, mode: the additive hazard's terms, and its coefficients [causes, terms].
        deviations: draws from its posterior, less the mode.
        details: draws of what its basis is too coarse for.
        of_categories: the coefficients of flags, levels and steps, which every net adds.
        nets: the other members.
        weights: the additive hazard's, then each net's.
        has_all_products: whether every pair of values has one, so that subgroups have effects.
        shrinkage: what `unshrunk` needs.
        stages: in a file of format 2, from the members' nodes to the grid's.
    """

    marginal: Tensor
    mode: Tensor
    deviations: Tensor
    of_categories: Tensor
    weights: Tensor
    shift: Tensor | None = None  # Coefficients that every member adds.

    def __init__(
        self,
        cuts: list[float],
        marginal: Tensor,
        features: FeatureMap,
        basis: Basis,
        mode: Tensor,
        deviations: Tensor,
        details: Details,
        of_categories: Tensor,
        nets: BatchedISF,
        weights: Tensor,
        has_all_products: bool,
        shrinkage: Shrinkage | None = None,
        stages: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.cuts = cuts
        self.grid = Grid(cuts)
        self.causes = len(marginal)
        self.features = features
        self.basis = basis
        self.details = details
        self.nets = nets
        self.has_all_products = has_all_products
        self.shrinkage = shrinkage
        self.stages = stages or nn.Identity()
        self.register_buffer("marginal", marginal.float())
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
        """The log ratios [n, causes, nodes]."""
        share = self.weights[0]
        categories = design.steady_part((1 - share) * self.mode * self.of_categories)
        coefficients = share * self.mode if self.shift is None else share * self.mode + self.shift
        nets = self.nets.weighted_sum(features, self.weights[1:])
        return design.log_ratios(coefficients) + nets + categories[..., None]

    def can_unshrink(self, column: int) -> bool:
        return self.shrinkage is not None and column in self.shrinkage.owners

    def unshrunk(self, columns: list[int], before: Tensor, after: Tensor) -> Blend:
        """A copy with a vague prior on what these columns do, in the rows that are contrasted."""
        twin = copy.deepcopy(self)
        if self.shrinkage is not None:
            subgroup = self.basis.mean_change(self.features(before), self.features(after))
            lifted = self.shrinkage.lifted(columns, subgroup, self.mode, self.deviations)
            twin.shift, twin.deviations = lifted
        return twin

    def _logits(self, log_ratios: Tensor) -> Tensor:
        return inverse_softplus(scaled(self.marginal, self.stages(log_ratios)).clamp(min=TINY))
