"""The stock head, the likelihood and their gradients, in one pass over the rows `top` to `bottom`.

`a` [rows, causes or 1, d] holds the subjects after the first layer, `b` [nodes, d] the nodes, and
`w` [causes, d] the last layer. `bounds`, `events` and `weights` are the target. Each loop returns
the weighted sum of the losses, and adds its gradients to the arrays that begin with `d`.

A row's loss is the hazard that it survived, which is a sum over nodes, less the log of its event's
chance, which involves only the nodes of the event's interval.
"""

import math

import numpy as np

from ..._utils.jit import inner, lean
from ...hazard.likelihood import LINEAR_BELOW, TINY
from . import blocks
from .loops import BLOCK, ONE, Array, Index, f32, gelu
from .reference import NORM_EPS

LOG2_E = f32(1 / math.log(2))
# 2^x on [-1/2, 1/2], and log(1 + x) / s as a function of s^2, where s = x / (2 + x).
POWER = tuple(f32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
LOGARITHM = tuple(f32(2 / k) for k in range(13, 0, -2))


@inner
def _decay(z: np.float32) -> np.float32:
    """`exp(-|z|)`, from a polynomial: LLVM cannot vectorise exp and log."""
    x = -LOG2_E * (abs(z) if abs(z) < f32(80) else f32(80))
    whole = np.int32(x - f32(0.5))
    r = x - f32(whole)
    p0, p1, p2, p3, p4, p5, p6 = POWER
    power = (((((p0 * r + p1) * r + p2) * r + p3) * r + p4) * r + p5) * r + p6
    return power * np.int32((whole + 127) << 23).view(np.float32)


@inner
def _exp(z: np.float32) -> np.float32:
    return _decay(z) if z < 0 else f32(1) / _decay(z)


@inner
def _trust(margin: float) -> np.float32:
    """The chance that a row is no outlier, from its log-likelihood less its floor."""
    return f32(1 / (1 + math.exp(-margin)) if margin > LINEAR_BELOW else 0)


@inner
def _softplus(z: np.float32) -> tuple[np.float32, np.float32]:
    """The value and the derivative."""
    small = _decay(z)
    s = small / (f32(2) + small)
    q = s * s
    p0, p1, p2, p3, p4, p5, p6 = LOGARITHM
    logarithm = s * ((((((p0 * q + p1) * q + p2) * q + p3) * q + p4) * q + p5) * q + p6)
    return _relu(z) + logarithm, (small if z < 0 else f32(1)) / (f32(1) + small)


@inner
def _relu(z: np.float32) -> np.float32:
    return f32(0) if z < 0 else z  # Unlike `max`, it keeps NaN.


@inner
def _overlap(edges: Array, k: int | Index, start: np.float32, end: np.float32) -> np.float32:
    left = edges[k] if edges[k] > start else start
    right = edges[Index(k) + ONE]
    right = right if right < end else end
    return _relu(right - left)


@inner
def _piece(edges: Array, position: np.float32) -> Index:
    position = position if 0 <= position <= edges[-1] else edges[-1]  # No index may stray.
    k = Index(2 * position)
    k -= Index(k > 0 and edges[k] >= position)
    return k + Index(edges[k + ONE] < position)


@inner
def _event(
    edges: Array, lower: np.float32, upper: np.float32, cause: int, work: Array, pulls: Array
) -> float:
    """The log of the event's chance. Its gradient in the logits goes to `pulls` [causes, nodes].

    `work` holds the logits, their softplus and its derivative, for the interval's nodes. Its
    next three layers are scratch.
    """
    last = _piece(edges, upper)
    first = _piece(edges, lower if lower < upper else upper)
    causes = work.shape[1]
    chance = 0.0
    survived = 1.0
    for k in range(first, last + ONE):
        length = float(_overlap(edges, k, lower, upper))
        total = 1e-15
        for c in range(causes):
            total += work[1, c, k] * length
        own = work[1, cause, k] * length
        dying = -math.expm1(-total)
        share = survived * dying / total
        bend = (survived * (1 - dying) - share) / total if total > 1e-6 else -survived / 2
        chance += own * share
        work[3, 0, k] = own * bend
        work[4, 0, k] = share
        work[5, 0, k] = own * share
        survived *= 1 - dying

    if chance <= TINY:  # An exact time, or a chance that underflows.
        z = work[0, cause, last]
        linear = z < LINEAR_BELOW
        pulls[cause, last] = 1 if linear else work[2, cause, last] / work[1, cause, last]
        log_rate = z if linear else math.log(work[1, cause, last])
        return log_rate + (math.log(upper - lower) if upper > lower else 0.0)

    later = 0.0  # A higher rate lowers the chance in all later pieces.
    for back in range(first, last + ONE):
        k = last + first - back  # type: ignore[assignment]
        scale = _overlap(edges, k, lower, upper) / chance
        for c in range(causes):
            by_rate = work[3, 0, k] + (c == cause) * work[4, 0, k] - later
            pulls[c, k] = by_rate * scale * work[2, c, k]
        later += work[5, 0, k]
    return math.log(chance)


@lean
def relu_step(
    top: Index, bottom: Index, learning: bool, edges: Array,
    bounds: Array, events: Array, weights: Array,
    a: Array, b: Array, w: Array, offsets: Array, shifts: Array | None, floors: Array | None,
    da: Array, db: Array, doffsets: Array, work: Array,
) -> float:  # fmt: skip
    """It works on blocks of nodes: `b` is [blocks, d, BLOCK], and `offsets` is padded to match.

    `da` [rows, causes, d] and `db` [causes, blocks, d, BLOCK] still lack their factor `w`.

    The estimator's nets give `shifts` [rows, causes] and `floors`. The logits plus those shifts are
    then log rates, and the gradient is that of the robust likelihood.
    """
    pulls = work[6]
    loss = 0.0
    for i in range(top, bottom):
        entry, lower, upper = bounds[i, 0], bounds[i, 1], bounds[i, 2]
        first = _piece(edges, entry) // BLOCK
        stop = _piece(edges, upper) // BLOCK + ONE
        own = 0.0
        for c in range(len(w)):
            subject = a[i, c % a.shape[1]]
            logits, rates, derivatives = work[0, c], work[1, c], work[2, c]
            for block in range(first, stop):
                start = block * BLOCK
                blocks.logits(subject, b[block], w[c], offsets[c, start:], logits[start:])
            survived = f32(0)
            for k in range(first * BLOCK, stop * BLOCK):
                if shifts is None:
                    rates[k], derivatives[k] = _softplus(logits[k])
                else:
                    logits[k] += shifts[i, c]
                    rates[k] = derivatives[k] = _exp(logits[k])
                survived += rates[k] * _overlap(edges, k, entry, lower)
            own += float(survived)
        if events[i] > 0:
            own -= _event(edges, lower, upper, int(events[i]) - 1, work, pulls)
        weight = weights[i]
        loss += weight * own
        if floors is not None:
            weight *= _trust(-own - floors[i])

        for c in range(len(w) * learning):
            subject = a[i, c % a.shape[1]]
            g, own_pulls, total = work[2, c], pulls[c], doffsets[c]
            for k in range(first * BLOCK, stop * BLOCK):
                g[k] = weight * (g[k] * _overlap(edges, k, entry, lower) - own_pulls[k])
                own_pulls[k] = 0
                total[k] += g[k]
            for block in range(first, stop):
                blocks.gradients(subject, b[block], g[block * BLOCK :], da[i, c], db[c, block])
    return loss


@lean
def log_rates_step(
    learning: bool, edges: Array, bounds: Array, events: Array, weights: Array,
    logs: Array, floors: Array, terms: Array, work: Array,
) -> None:  # fmt: skip
    """With no head: from log rates [rows, causes, nodes] to each row's log-likelihood, `terms`.

    When `learning`, the `logs` become the gradient of the robust likelihood.
    """
    pulls = work[6]
    for i in range(len(logs)):
        entry, lower, upper = bounds[i, 0], bounds[i, 1], bounds[i, 2]
        first = _piece(edges, entry)
        stop = _piece(edges, upper) + ONE
        term = 0.0
        for c in range(logs.shape[1]):
            given, logits, rates = logs[i, c], work[0, c], work[1, c]
            survived = f32(0)
            for k in range(first, stop):
                rates[k] = _exp(given[k])
                survived += rates[k] * _overlap(edges, k, entry, lower)
            for k in range(_piece(edges, lower), stop):
                logits[k] = given[k]
                work[2, c, k] = rates[k]
            term -= float(survived)
        if events[i] > 0:
            term += _event(edges, lower, upper, int(events[i]) - 1, work, pulls)
        terms[i] = term

        weight = weights[i] * _trust(term - floors[i])
        for c in range(logs.shape[1] * learning):
            g, own_pulls, rates = logs[i, c], pulls[c], work[1, c]
            for k in range(Index(len(g))):
                g[k] = 0
            for k in range(first, stop):
                g[k] = weight * (own_pulls[k] - rates[k] * _overlap(edges, k, entry, lower))
                own_pulls[k] = 0


@inner
def _normed_node(
    subject: Array, b: Array, k: int, w: Array, norm: Array, kept: Array
) -> tuple[np.float32, np.float32, np.float32]:
    """One logit, LayerNorm's scale, and the logit's gradient along the normalised pair.

    That pair, its GELU and the derivative are `kept`, so that the gradient need not find them anew.
    """
    width = Index(len(subject))
    squares = f32(0)
    for j in range(width):
        squares += (subject[j] + b[k, j]) * (subject[j] + b[k, j])
    scale = f32(1) / np.sqrt(squares / f32(width) + f32(NORM_EPS))
    # In one loop, the chain of dependent steps would be too long for a processor to overlap.
    for j in range(width):
        kept[0, j] = (subject[j] + b[k, j]) * scale
        kept[1, j] = kept[0, j] * norm[0, j] + norm[1, j]
    for j in range(width):
        kept[1, j], kept[2, j] = gelu(kept[1, j])
    logit = along = f32(0)
    for j in range(width):
        kept[2, j] *= w[j]
        logit += kept[1, j] * w[j]
        along += kept[2, j] * (kept[0, j] * norm[0, j])
    return logit, scale, along / f32(width)


@lean
def gelu_step(
    top: Index, bottom: Index, learning: bool, edges: Array,
    bounds: Array, events: Array, weights: Array,
    a: Array, b: Array, w: Array, offsets: Array, norm: Array,
    da: Array, db: Array, doffsets: Array, work: Array, dw: Array, dnorm: Array, kept: Array,
) -> float:  # fmt: skip
    """Every inner loop runs along the width. `a` and `b` have been centred."""
    causes, width = w.shape
    pulls = work[6]
    loss = 0.0
    for i in range(top, bottom):
        entry, lower, upper = bounds[i, 0], bounds[i, 1], bounds[i, 2]
        weight = weights[i]
        stop = _piece(edges, upper) + ONE
        if events[i] > 0:
            for c in range(causes):
                subject = a[i, c % a.shape[1]]
                for k in range(_piece(edges, lower), stop):
                    work[0, c, k] = _normed_node(subject, b, k, w[c], norm, kept)[0] + offsets[c, k]
                    work[1, c, k], work[2, c, k] = _softplus(work[0, c, k])
            loss -= weight * _event(edges, lower, upper, int(events[i]) - 1, work, pulls)

        for c in range(causes):
            own = c % a.shape[1]
            subject = a[i, own]
            last_layer = w[c]
            for k in range(_piece(edges, entry), stop):
                logit, scale, along = _normed_node(subject, b, k, last_layer, norm, kept)
                rate, derivative = _softplus(logit + offsets[c, k])
                exposure = weight * _overlap(edges, k, entry, lower)
                loss += exposure * rate
                g = exposure * derivative - weight * pulls[c, k]
                pulls[c, k] = 0
                doffsets[c, k] += g
                for j in range(Index(width if learning else 0)):
                    dz = g * kept[2, j]
                    dpair = scale * (dz * norm[0, j] - g * along * kept[0, j])
                    dw[c, j] += g * kept[1, j]
                    dnorm[0, j] += dz * kept[0, j]
                    dnorm[1, j] += dz
                    da[i, own, j] += dpair
                    db[k, j] += dpair
    return loss
