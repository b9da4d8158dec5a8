import numpy as np
import torch
import torchtuples as tt
from pycox.models import LogisticHazard
from scipy import stats
from torch import nn

from benchmarks.paper_peers import DRSA, DSM, dsm_loss


@torch.no_grad()
def test_dsm_is_a_weibull_mixture():
    net, x, times = DSM(nn.Identity(), 2, scale=3.0), torch.randn(1, 2), torch.tensor([0.5, 4.0])
    weights, shapes, scales = (part.exp().numpy().T for part in net(x))
    parts = stats.weibull_min(shapes, scale=scales)
    surv, density = (weights * parts.sf(times)).sum(0), (weights * parts.pdf(times)).sum(0)
    np.testing.assert_allclose(net.survival(x, times)[0], surv, rtol=1e-5)
    loss = dsm_loss(*net(x), times, torch.tensor([1.0, 0.0]))
    np.testing.assert_allclose(loss, -np.log(density[0] * surv[1]) / 2, rtol=1e-5)


def test_drsa_learns_hazards_that_depend_on_time_and_group():
    hazards = np.array([[0.1, 0.2, 0.5], [0.5, 0.2, 0.1]])
    group = np.arange(6000) % 2
    hit = np.random.default_rng(0).random((6000, 3)) < hazards[group]
    target = np.where(hit.any(1), hit.argmax(1), 2), hit.any(1).astype("float32")
    model = LogisticHazard(DRSA(nn.Identity(), 2, steps=3, hidden=8), tt.optim.Adam(0.03))
    x = np.eye(2, dtype="float32")
    model.fit(x[group], target, 6000, 120, verbose=False)
    np.testing.assert_allclose(model.predict_hazard(x), hazards, atol=0.04)
