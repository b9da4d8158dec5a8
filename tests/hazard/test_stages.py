import numpy as np
import pytest
import torch

from pycox_isf import ISF
from pycox_isf.hazard.grid import Grid
from pycox_isf.hazard.likelihood import log_likelihood_of_rates
from pycox_isf.hazard.nodes import piece_edges
from pycox_isf.hazard.stages import Stages
from pycox_isf.hazard.target import Target
from pycox_isf.net.marginal import marginal_hazard
from pycox_isf.simulate import censor


@pytest.mark.parametrize("recorded", [{}, {"visit_gap": 0.5}, {"first_look": 0.4}])
def test_stages_keep_the_likelihood_of_proportional_hazards(rng, recorded):
    labtrans = ISF.label_transform()
    y = censor(rng.weibull(0.7, 500), end=3, dropout_rate=0.2, seed=0, **recorded)
    target = Target(*map(torch.tensor, labtrans.fit_transform(y)))
    rates = marginal_hazard(target, Grid(labtrans.cuts), 1).rates
    stages = Stages.lay(target, rates, 6)
    ratios = torch.tensor(rng.lognormal(size=(500, 1, 1)))

    def terms(marginal, target):
        own = marginal * ratios
        return log_likelihood_of_rates(own, piece_edges(own.shape[-1], own), target)

    assert 9 <= stages.rates.shape[1] <= 15
    fine = terms(torch.tensor(rates), target)
    np.testing.assert_allclose(terms(stages.rates, stages.locate(target)), fine, atol=2e-3)
