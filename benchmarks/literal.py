"""The paper's equations as written: the baseline for speed and, in float64, the tests' oracle.

The head runs on every (subject, time) pair, three times a cell, and nothing is shared or skipped.
"""

import torch


def positional_encoding(t, width):
    """Eq. 12."""
    j = torch.arange(width, device=t.device)
    angles = t[:, None] / 10_000 ** ((j - j % 2).to(t.dtype) / width)
    return torch.where(j % 2 == 0, angles.sin(), angles.cos())


def survival(net, x):
    """Eq. 16 at the cuts 0..K, for epsilon = 1."""
    z = net.encoder(x)
    starts = torch.arange(net.cells).to(z)

    def g(t):
        logit = net.head.hazard(z[:, None] + positional_encoding(t, z.shape[1]))[..., 0] + net.bias
        return torch.log(1 - torch.sigmoid(logit))

    cells = (g(starts) + 4 * g(starts + 0.5) + g(starts + 1)) / 6
    return torch.cat([torch.ones_like(cells[:, :1]), cells.cumsum(1).exp()], 1)


def loss(net, x, durations, events):
    """Eqs. 15 and 17 to 20, with the mass left at t_max in a last, open cell."""
    surv = survival(net, x)
    p = surv - torch.cat([surv[:, 1:], torch.zeros_like(surv[:, :1])], 1)
    own = (durations.ceil() - 1).clamp(min=0)[:, None]
    cell = torch.arange(p.shape[1], device=p.device)
    indicator = torch.where(events[:, None] > 0, cell == own, cell >= own)
    return -torch.log((indicator * p).sum(1)).mean()
