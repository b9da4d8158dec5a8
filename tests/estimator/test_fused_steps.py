"""The estimator's kernels, against the torch definition of its likelihood in float64."""

import copy

import numpy as np
import pytest
import torch

from pycox_isf.estimator.features import Features
from pycox_isf.estimator.likelihood import OUTLIERS, Observed
from pycox_isf.estimator.nets.batched import BatchedISF, Inputs
from pycox_isf.estimator.nets.batches import Batch
from pycox_isf.hazard.target import Target

from ..net.test_fused_loss import random_case


def random_rows(seed, copies=1):
    head, _, parts = random_case(seed)
    target = Target(*(torch.cat([part] * copies) for part in parts))
    marginal = 0.1 * torch.randn_like(head.baseline).exp()
    return Observed.with_residuals(target, marginal)[0]


def assert_close(found, expected):
    scale = float(expected.detach().abs().max())
    torch.testing.assert_close(found.double(), expected, rtol=1e-3, atol=2e-4 * scale + 1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_the_likelihood_and_its_gradient(seed):
    observed = random_rows(seed)
    log_ratios = [0.3, 1, 4][seed % 3] * torch.randn(len(observed), *observed.marginal.shape)
    exact = log_ratios.double().requires_grad_()
    gains = observed.to(torch.float64).gains(exact)
    (gradient,) = torch.autograd.grad(gains, exact, observed.target.row_weights.double())
    found = observed.evaluate(log_ratios)
    assert_close(found.gains, gains)
    assert_close(observed.gains(log_ratios), gains)
    assert_close(found.gradient, gradient)
    assert found.gains.min() >= np.log(OUTLIERS) - 0.01
    assert observed.gains(0 * log_ratios).abs().max() < 1e-5


@pytest.mark.parametrize("seed", [seed for seed in range(30) if seed % 3])
def test_the_nets_gradients(seed):
    observed = random_rows(seed, copies=2)
    causes, nodes = observed.marginal.shape
    rows = len(observed) // 2
    features = Features(torch.randn(99, 3), torch.rand(99, 2), torch.randint(5, (99, 1)))
    nets = BatchedISF(2, 3, 2, 2, 5, 1, 8, 7, causes, torch.randn(nodes, 4))
    nets.initialise(features, torch.Generator().manual_seed(seed))
    inputs = nets.prepare(features).take(torch.randint(99, (2, rows)))
    offsets, dropout = 2 * torch.randn(2, rows, causes), torch.rand(2, rows, 8)
    found = Batch(inputs, offsets, observed).gradients(nets, dropout)

    nets = copy.deepcopy(nets).double()
    inputs = Inputs(inputs.fixed.double(), inputs.numbers.double(), inputs.levels)
    batch = Batch(inputs, offsets.double(), observed.to(torch.float64))
    loss = batch.gains(batch.log_ratios(nets, dropout.double())).sum() / -rows
    for ours, theirs in zip(found, torch.autograd.grad(loss, nets.in_use), strict=True):
        assert_close(ours, theirs)
