"""The paper's two peers that no package offers, as small torchtuples models."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class DRSA(nn.Module):
    """Ren et al. (2019): an LSTM reads the features and the time, and gives each step's logit.

    Train it with pycox's LogisticHazard, whose loss is the likelihood of such hazards.
    """

    def __init__(self, encoder, width, steps, hidden=32):
        super().__init__()
        self.features = nn.Sequential(encoder, nn.Linear(width, hidden))
        self.lstm = nn.LSTM(hidden + 1, hidden, batch_first=True)
        self.last = nn.Linear(hidden, 1)
        nn.init.constant_(self.last.bias, -math.log(steps))
        self.register_buffer("clock", torch.linspace(-2, 2, steps)[None, :, None])

    def forward(self, x):
        features = self.features(x)[:, None].expand(-1, self.clock.shape[1], -1)
        states, _ = self.lstm(torch.cat([features, self.clock.expand(len(x), -1, -1)], -1))
        return self.last(states)[..., 0]


class DSM(nn.Module):
    """Nagpal et al. (2021): a mixture of Weibulls, with times in units of `scale`."""

    def __init__(self, encoder, width, scale, components=4):
        super().__init__()
        self.encoder, self.scale = encoder, scale
        self.last = nn.Linear(width, 3 * components)
        with torch.no_grad():
            self.last.weight *= 0.1
            self.last.bias[-components:] = torch.linspace(-1, 1, components)

    def forward(self, x):
        """The log weights, log shapes and log scales, each [n, components]."""
        gates, log_shapes, log_scales = self.last(self.encoder(x)).chunk(3, -1)
        return F.log_softmax(gates, -1), log_shapes, log_scales + math.log(self.scale)

    def survival(self, x, times):
        log_weights, log_shapes, log_scales = (part[:, None] for part in self(x))
        log_hazard = log_shapes.exp() * (times[:, None].log() - log_scales)
        return (log_weights - log_hazard.exp()).exp().sum(-1)


def dsm_loss(log_weights, log_shapes, log_scales, durations, events):
    """The mixture's negative log-likelihood."""
    log_time = durations.log()[:, None]
    log_total = (log_shapes.exp() * (log_time - log_scales)).clamp(max=20)
    terms = events[:, None] * (log_shapes + log_total - log_time) - log_total.exp()
    return -(log_weights + terms).logsumexp(-1).mean()
