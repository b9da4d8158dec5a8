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
    weights: Tensor

    def __init__(self, members: Iterable[nn.Module], weights: Tensor) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.register_buffer("weights", weights.float())

    @property
    def cuts(self) -> Any:
        return self.members[0].cuts

    def predict(self, *input: Any) -> Tensor:
        """The logits at which the curve equals the members' mean at the edge of every piece."""
        rates = F.softplus(torch.stack([member.predict(*input) for member in self.members]))[
            :, :, 0
        ]
        lengths = piece_edges(rates.shape[-1], rates).diff()
        steps = rates * lengths
        # Among those who have survived so far, the members that expected it count for more.
        shares = (self.weights.log()[:, None, None] - (steps.cumsum(-1) - steps)).softmax(0)
        dying = (shares * -torch.expm1(-steps)).sum(0).clamp(TINY, 1 - 1e-7)
        return inverse_softplus(-torch.log1p(-dying) / lengths)[:, None]


def stacking_weights(log_likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mixture of candidates [candidates, rows] that best predicts held-out rows, by EM."""
    mixture = np.full(len(log_likelihoods), 1 / len(log_likelihoods))
    likelihoods = softmax(log_likelihoods, 0)
    for _ in range(200):
        counts = mixture * (likelihoods @ (weights / (mixture @ likelihoods))) + PRIOR_ROWS
        mixture = counts / counts.sum()
    return mixture
