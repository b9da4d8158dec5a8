"""The fused loss and its gradients, against the torch definition in float64."""

import copy

import numpy as np
import pytest
import torch

from pycox_isf import ISFHead, ISFLoss, MLPHead

from .test_kernels import assert_close, two_threads  # noqa: F401


def random_case(seed):
    """Every kind of row: censored, exact, in an interval or a whole cell, and entering late."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    cells, rows = rng.choice([1, 2, 15, 16, 70]), rng.choice([1, 7, 60])
    causes, width, hidden = int(rng.integers(1, 4)), *map(int, rng.choice([3, 8, 33], 2))
    hazard = MLPHead(width, hidden, norm=bool(seed % 2), causes=causes)
    options = {"per_cause": rng.random() < 0.3, "width": width, "hazard": hazard, "gain": 0.7}
    head = ISFHead(int(rng.choice([width, 5])), np.arange(cells + 1), causes, **options)
    with torch.no_grad():
        head.baseline += torch.randn_like(head.baseline) + rng.choice([0, 0, -25, -120, 8, 200])
        head.heap_of_node[1] = 1
        head.heaps[1:].normal_()

    bounds = np.sort(rng.uniform(0, cells, (rows, 3)) * (rng.random((rows, 3)) < 0.8))
    bounds = np.where(rng.random((rows, 1)) < 0.3, bounds.round(), bounds)
    events = rng.integers(causes + 1, size=rows)
    closed = (events == 0) | (rng.random(rows) < 0.3)
    bounds[closed, 2] = bounds[closed, 1]
    weights = [rng.uniform(0, 3, rows) * (rng.random(rows) < 0.9)] * (seed % 3 == 0)
    target = [torch.tensor(part).float() for part in (bounds, events, *weights)]
    return head, torch.randn(rows, *[causes] * head.per_cause, head.in_features), target


def loss_and_gradients(head, encoded, target, **options):
    encoded = encoded.to(head.bias).requires_grad_()
    loss = head.loss(encoded, *target, **options)
    return loss, *torch.autograd.grad(3 * loss.sum(), [encoded, *head.parameters()])


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("seed", range(120))
def test_it_matches_the_definition(seed):
    head, encoded, target = random_case(seed)
    found = loss_and_gradients(head, encoded, target)
    assert "FusedLoss" in found[0].grad_fn.name()
    expected = loss_and_gradients(copy.deepcopy(head).double(), encoded, target)
    scale = max(float(gradient.abs().max()) for gradient in expected[1:])
    assert_close(found[0], expected[0])
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=1e-3, atol=2e-4 * scale + 1e-20)
    with torch.no_grad():
        assert_close(head.loss(encoded, *target), expected[0])
        assert_close(ISFLoss()(head(encoded).logits, *target), expected[0])
        assert_close(head.loss(encoded, *target, reduction="none").mean(), expected[0])


@pytest.mark.parametrize("seed", [0, 1])
def test_second_derivatives(seed):
    head, encoded, target = random_case(seed)

    def curvature(head):
        leaf = encoded.to(head.bias).requires_grad_()
        (first,) = torch.autograd.grad(head.loss(leaf, *target), leaf, create_graph=True)
        return torch.autograd.grad(first.square().sum(), head.hazard.first.weight)[0]

    assert_close(curvature(head), curvature(copy.deepcopy(head).double()), 1e-3)


@pytest.mark.parametrize("norm", [False, True])
def test_nan_reaches_the_loss(norm):
    head = ISFHead(32, [0, 1, 2], hazard=MLPHead(32, norm=norm))
    encoded = torch.zeros(2, 32)
    encoded[1, 7] = torch.nan
    assert head.loss(encoded, torch.tensor([[0, 1, 2.0]] * 2), torch.ones(2)).isnan()
