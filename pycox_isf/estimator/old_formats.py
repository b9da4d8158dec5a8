"""The estimators of file formats 1 and 2."""

import copy
from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..hazard.grid import Grid
from ..hazard.likelihood import TINY, inverse_softplus, scaled
from ..hazard.nodes import piece_edges
from ..model.blueprints import saved
from ..model.storage import Contents
from ..net.isf_net import ISFNet
from .nets.batched import time_code

NEARLY_CERTAIN = 1 - 1e-7  # The largest chance below 1 in float32.


def migrated(contents: Contents) -> Contents:
    """Format 2's blend as one of today's that has no steps, products or heaps."""
    if contents["version"] != 2 or contents["net"]["type"] != "Blend":
        return contents
    blend: dict = copy.deepcopy(contents["net"])
    spread = blend.pop("spread")
    if spread.shape[0] != blend["nets"].pop("nodes"):
        raise ValueError("The file states larger layers than it has weights for. It is damaged.")
    blend["nets"]["code"] = time_code(torch.linspace(0, 1, len(spread), dtype=torch.float32))
    added = {
        "basis.stepped": torch.zeros(0, dtype=torch.int64),
        "basis.knots": spread.new_zeros(3, 0),
        "basis.pairs": torch.zeros(2, 0, dtype=torch.int64),
        "shrinkage.partners": blend["shrinkage"]["owners"],
    }
    for key, tensor in added.items():
        part, name = key.split(".")
        blend[part][name] = tensor
    blend["basis"]["drifts"] = 3
    blend["has_all_products"] = True  # It answered for any subgroup.
    blend["stages"] = {"type": "Stages", "spread": spread}
    weights = contents["weights"] | added
    weights["stages.spread"] = weights.pop("spread")
    return contents | {"net": blend, "weights": weights}


@saved
class Stages(nn.Module):
    """Format 2's members work on coarse stages; this carries their log ratios to the grid."""

    spread: Tensor

    def __init__(self, spread: Tensor) -> None:
        super().__init__()
        self.register_buffer("spread", spread)

    def forward(self, log_ratios: Tensor) -> Tensor:
        return (scaled(1, log_ratios) @ self.spread).log()


@saved
class Ensemble(nn.Module):
    """Format 1: nets on one grid, whose survival curves are averaged.

    `mix_hazards` takes the mean of the hazards instead. That is right where rows enter late: mixing
    curves would weigh members by a survival from time 0 that those rows' covariates never had.
    """

    weights: Tensor

    def __init__(
        self, members: Iterable[ISFNet], weights: Tensor, mix_hazards: bool = False
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.mix_hazards = mix_hazards
        self.register_buffer("weights", weights.float())

    @property
    def nets(self) -> list[ISFNet]:
        return [member for member in self.members if isinstance(member, ISFNet)]

    @property
    def causes(self) -> int:
        return self.nets[0].causes

    @property
    def grid(self) -> Grid:
        return self.nets[0].grid

    @property
    def logits_per_row(self) -> int:
        return sum(net.logits_per_row for net in self.nets)

    def predict(self, *input: Tensor) -> Tensor:
        """The logits at which the curves equal the members' mean at the edge of every piece."""
        rates = F.softplus(torch.stack([net.predict(*input) for net in self.nets]))
        weights = self.weights.view(-1, 1, 1, 1)
        if self.mix_hazards:
            return inverse_softplus((weights * rates).sum(0).clamp(min=TINY))
        lengths = piece_edges(rates.shape[-1], rates).diff()
        total = rates.sum(2, keepdim=True).clamp(min=TINY)
        steps = total * lengths
        # Among those who have survived so far, the members that expected it count for more.
        shares = (weights.log() - (steps.cumsum(-1) - steps)).softmax(0)
        by_cause = (shares * -torch.expm1(-steps) / total * rates).sum(0).clamp(min=TINY)
        dying = by_cause.sum(1, keepdim=True)
        mixed = -torch.log1p(-dying.clamp(max=NEARLY_CERTAIN)) / lengths
        return inverse_softplus(by_cause / dying * mixed)

    def draws(self, x: Tensor) -> Iterator[tuple[float, Tensor]]:
        """Each member's weight and logits."""
        for weight, net in zip(self.weights.tolist(), self.nets, strict=True):
            yield weight, net.predict(x)


@saved
class Projection(nn.Module):
    """A fixed linear map, `x @ matrix - offset`, with which such a member picks its columns."""

    matrix: Tensor
    offset: Tensor

    def __init__(self, matrix: Tensor, offset: Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix.float().contiguous())
        self.register_buffer("offset", offset.float())

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.matrix - self.offset
