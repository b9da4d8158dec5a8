"""Take the prior off one column, after the fit.

Shrinking every effect a little gives the best predictions, and the wrong answer about any one.
"""

import torch
from torch import Tensor, nn


class Shrinkage(nn.Module):
    """What is needed to widen the prior of the additive hazard's *chosen* coefficients.

    Arguments:
        chosen: their places among all coefficients.
        owners: the column of each.
        covariances: the posterior's, [causes, chosen, coefficients].
        excess: how far each one's prior precision exceeds a vague one, [causes, chosen].
        unmet: the Newton step that the blend, unlike the additive hazard, leaves them to take.
    """

    chosen: Tensor
    owners: Tensor
    covariances: Tensor
    excess: Tensor
    unmet: Tensor

    def __init__(
        self, chosen: Tensor, owners: Tensor, covariances: Tensor, excess: Tensor, unmet: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("chosen", chosen)
        self.register_buffer("owners", owners)
        self.register_buffer("covariances", covariances.float())
        self.register_buffer("excess", excess.float())
        self.register_buffer("unmet", unmet.float())

    def lifted(self, columns: list[int], mode: Tensor, deviations: Tensor) -> tuple[Tensor, Tensor]:
        """How the `mode` [causes, coefficients] moves, and the draws' new `deviations` from it."""
        own = torch.isin(self.owners, self.owners.new_tensor(columns))
        places = self.chosen[own]
        covariances, excess, unmet, at_mode, drawn = (
            part.cpu().double()
            for part in (
                self.covariances[:, own],
                self.excess[:, own],
                self.unmet[:, own],
                mode[:, places],
                deviations[..., places].transpose(0, 1),
            )
        )
        before = covariances[..., places.cpu()]
        after = (before.inverse() - excess.diag_embed()).inverse()
        # How every coefficient follows the columns' own.
        following = torch.linalg.solve(before, covariances)
        pull = excess * at_mode + torch.linalg.solve(before, unmet[..., None])[..., 0]
        shift = pull[:, None] @ after @ following
        stretch = torch.linalg.solve(_root(before), _root(after))
        further = (drawn @ stretch - drawn) @ following
        return shift[:, 0].to(mode), deviations + further.transpose(0, 1).to(deviations)


def _root(covariance: Tensor) -> Tensor:
    values, axes = torch.linalg.eigh(covariance)
    return axes * values.abs().sqrt()[:, None] @ axes.mT
