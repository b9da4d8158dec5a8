"""Take the prior off one column, after the fit.

Shrinking every effect a little gives the best predictions, and the wrong answer about any one.
"""

import math

import torch
from torch import Tensor, nn

from ..data.columns import Layout
from ..model.blueprints import saved
from .features import FeatureMap

SUBGROUP_VARIANCE = 0.25  # The vague prior's, for rows one standard deviation from the others.
LEAST_SHIFT = 0.2  # Of a feature's mean, to make a subgroup.
BEYOND_CHANCE = 1.5  # Standard errors past the largest shift that chance gives.


@saved
class Shrinkage(nn.Module):
    """What is needed to widen the prior of the additive hazard's *chosen* coefficients.

    Arguments:
        chosen: their places among all coefficients.
        owners, partners: the column of each, and the other one if it is a product.
        covariances: the posterior's, [causes, chosen, coefficients].
        excess: how far each one's prior precision exceeds a vague one, [causes, chosen].
            For a product it is the whole precision.
        unmet: the Newton step that the blend, unlike the additive hazard, leaves them to take.
    """

    chosen: Tensor
    owners: Tensor
    partners: Tensor
    covariances: Tensor
    excess: Tensor
    unmet: Tensor

    def __init__(
        self,
        chosen: Tensor,
        owners: Tensor,
        partners: Tensor,
        covariances: Tensor,
        excess: Tensor,
        unmet: Tensor,
    ) -> None:
        super().__init__()
        self.register_buffer("chosen", chosen)
        self.register_buffer("owners", owners)
        self.register_buffer("partners", partners)
        self.register_buffer("covariances", covariances.float())
        self.register_buffer("excess", excess.float())
        self.register_buffer("unmet", unmet.float())

    def lifted(
        self, columns: list[int], subgroup: Tensor, mode: Tensor, deviations: Tensor
    ) -> tuple[Tensor, Tensor]:
        """How the `mode` [causes, coefficients] moves, and the draws' new `deviations` from it.

        The products are freed only along `subgroup`, their mean change under the contrast. Freeing
        each would add noise, which inflates a ratio of mean hazards.
        """
        wanted = self.owners.new_tensor(columns)
        own = torch.isin(self.owners, wanted) | torch.isin(self.partners, wanted)
        is_product = self.owners != self.partners
        direction = subgroup.new_zeros(len(own)).masked_scatter(is_product, subgroup)[own]
        places = self.chosen[own]
        covariances, excess, direction, unmet, at_mode, drawn = (
            part.cpu().double()
            for part in (
                self.covariances[:, own],
                self.excess[:, own],
                direction,
                self.unmet[:, own],
                mode[:, places],
                deviations[..., places].transpose(0, 1),
            )
        )
        before = covariances[..., places.cpu()]
        pulled = excess * direction
        along = 1 / SUBGROUP_VARIANCE + pulled @ direction
        lift = (excess * ~is_product[own].cpu()).diag_embed()
        lift += pulled[:, :, None] * pulled[:, None] / along[:, None, None]
        after = (before.inverse() - lift).inverse()
        # How every coefficient follows the columns' own.
        following = torch.linalg.solve(before, covariances)
        pull = lift @ at_mode[..., None] + torch.linalg.solve(before, unmet[..., None])
        shift = pull.mT @ after @ following
        stretch = torch.linalg.solve(_root(before), _root(after))
        further = (drawn @ stretch - drawn) @ following
        return shift[:, 0].to(mode), deviations + further.transpose(0, 1).to(deviations)


def refuse_subgroup(x: Tensor, features: FeatureMap, layout: Layout, contrasted: list[str]) -> None:
    """Without all the products, a subgroup would be given the effect of the whole table."""
    centre = features.centre
    shifts = (x[:, : len(centre)].mean(0) - centre).abs()
    spreads = (centre * (1 - centre)).sqrt()
    spreads[: len(layout.scaled)] = 1
    errors = (math.sqrt(2 * math.log(len(centre))) + BEYOND_CHANCE) * spreads / math.sqrt(len(x))
    shifted = (shifts > errors) & (shifts * features.scale > LEAST_SHIFT)
    for name, differs in zip(layout.linear, shifted.tolist(), strict=True):
        if differs and name not in contrasted:
            raise ValueError(
                f"These rows differ from the training rows in column {name!r}, and the table is "
                "too wide for each subgroup to have its own effect. Average over all rows (drawn "
                "by their weights, if they had any), or fit on fewer columns or on this subgroup."
            )


def _root(covariance: Tensor) -> Tensor:
    values, axes = torch.linalg.eigh(covariance)
    return axes * values.abs().sqrt()[:, None] @ axes.mT
