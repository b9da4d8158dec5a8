import numpy as np
import pytest
import torch

from pycox_isf import ISFLoss
from pycox_isf.hazard.curves import Curves
from pycox_isf.hazard.grid import Grid
from pycox_isf.hazard.likelihood import inverse_softplus, log_likelihood
from pycox_isf.hazard.target import Target


def curves_of(hazard, cells, end=2.0):
    nodes = torch.linspace(0, end, 2 * cells + 1, dtype=torch.float64)
    logits = inverse_softplus(hazard(nodes) * end / cells)[None, None]
    return Curves(logits, Grid(np.linspace(0, end, cells + 1)))


def test_simpson_is_exact_for_a_cubic():
    curves = curves_of(lambda t: 1 + t**3, 3)
    cuts = curves.grid.cuts
    np.testing.assert_allclose(curves.cumulative_hazard(cuts)[0], cuts + cuts**4 / 4, atol=1e-12)


@pytest.mark.parametrize(
    ("hazard", "integral"), [(torch.exp, np.e**2 - 1), (lambda t: 1 / (1 + t), np.log(3))]
)
def test_simpson_converges_at_fourth_order(hazard, integral):
    errors = [
        abs(curves_of(hazard, cells).cumulative_hazard(np.array([2.0])).item() - integral)
        for cells in (8, 16, 32)
    ]
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 4, atol=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_loss_reads_the_predicted_curve(seed):
    rng = np.random.default_rng(seed)
    cells = int(rng.integers(1, 9))
    logits = torch.tensor(rng.normal(-1, 1, (60, 1, 2 * cells + 1)))
    bounds = np.sort(rng.uniform(0, cells, (60, 3)))
    bounds[:40, 2] = bounds[:40, 1]
    events = torch.arange(60) >= 20
    curves = Curves(logits, Grid(range(cells + 1)))
    entry, lower, upper = curves.survival(bounds).T
    density = curves.density(bounds[:, 1:2])[:, 0]
    expected = (torch.cat([lower[:20], density[20:40], (lower - upper)[40:]]) / entry).log()
    target = Target(torch.tensor(bounds), events)
    torch.testing.assert_close(log_likelihood(logits, target), expected)

    first, stop = target.window.T[:, :, None, None]
    nodes = torch.arange(logits.shape[-1])
    garbled = logits.where((nodes >= first) & (nodes < stop), 5)
    torch.testing.assert_close(log_likelihood(garbled, target), expected)


@pytest.mark.parametrize("logit", [-300.0, -80.0, -40.0])
def test_the_worst_fitted_rows_keep_their_gradient(logit):
    logits = torch.full((1, 1, 9), logit, requires_grad=True)
    loss = ISFLoss()(logits, torch.tensor([[0.0, 2, 3]]), torch.ones(1))
    loss.backward()
    assert loss.item() == pytest.approx(-logit, rel=1e-5)
    assert logits.grad.sum().item() == pytest.approx(-1, rel=1e-4)


def test_huge_hazards_stay_finite():
    loss = ISFLoss()(torch.full((1, 1, 9), 500.0), torch.tensor([[0.0, 2, 3]]), torch.ones(1))
    assert loss.item() == pytest.approx(1000)
