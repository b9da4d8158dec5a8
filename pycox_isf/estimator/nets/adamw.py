"""torch's fused AdamW step, without the optimiser class, whose first use imports for a second."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, leaves: list[Tensor], rate: float, decay: float) -> None:
        self.rate = rate
        self.decay = decay
        self.weights = [leaf.detach() for leaf in leaves]
        self.means = [torch.zeros_like(weights) for weights in self.weights]
        self.squares = [torch.zeros_like(weights) for weights in self.weights]
        self.steps = [weights.new_zeros(()) for weights in self.weights]

    def step(self, gradients: Sequence[Tensor]) -> None:
        adamw(
            params=self.weights,
            grads=[gradient.contiguous() for gradient in gradients],
            exp_avgs=self.means,
            exp_avg_sqs=self.squares,
            max_exp_avg_sqs=[],
            state_steps=self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=self.rate,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
