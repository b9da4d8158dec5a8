"""Several nets on one grid, as one net whose survival curve is their weighted mean."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import softmax
from torch import Tensor, nn

from .grid import piece_edges
from .loss import TINY, inverse_softplus

PRIOR_ROWS = 5  # Evens out the weights where few rows tell the members apart.


class Ensemble(nn.Module):
    """`mix_hazards` takes the mean of the hazards instead.

    That is right where rows enter late: mixing curves would weigh members by a survival from
    time 0 that those rows' covariates never had.
    """

    weights: Tensor

    def __init__(
        self, members: Iterable[nn.Module], weights: Tensor, mix_hazards: bool = False
    ) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.mix_hazards, self.causes = mix_hazards, self.members[0].causes
        self.register_buffer("weights", weights.float())

    @property
    def cuts(self) -> Any:
        return self.members[0].cuts

    def predict(self, *input: Any) -> Tensor:
        """The logits at which the curves equal the members' mean at the edge of every piece."""
        rates = F.softplus(torch.stack([member.predict(*input) for member in self.members]))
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
        mixed = -torch.log1p(-dying.clamp(max=1 - 1e-7)) / lengths
        return inverse_softplus(by_cause / dying * mixed)


def stacking_weights(log_likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mixture of candidates [candidates, rows] that best predicts held-out rows, by EM."""
    mixture = np.full(len(log_likelihoods), 1 / len(log_likelihoods))
    likelihoods = softmax(log_likelihoods, 0)
    for _ in range(200):
        counts = mixture * (likelihoods @ (weights / (mixture @ likelihoods))) + PRIOR_ROWS
        mixture = counts / counts.sum()
    return mixture
