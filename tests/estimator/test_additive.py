"""The additive hazard's algebra, against autograd and dense matrices."""

import numpy as np
import pandas as pd
import pytest
import torch
from sksurv.linear_model import CoxPHSurvivalAnalysis
from torch.autograd.functional import hessian, jacobian

from pycox_isf import competing_risks, diagnostics, right_censored
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.estimator import fitting
from pycox_isf.estimator.additive import curvature
from pycox_isf.estimator.shrinkage import SUBGROUP_VARIANCE
from pycox_isf.simulate import Weibull, censor

from ..helpers import estimate, observed

ROWS = 400
OUTCOMES = {
    "right": lambda life, rng: observed(life, 2),
    "whole units": lambda life, rng: observed(np.ceil(3 * life), 6),
    "interval": lambda life, rng: censor(life, end=3, visit_gap=0.7, seed=0),
    "entry": lambda life, rng: right_censored(life, life < 2, life * rng.random(ROWS) / 2),
    "competing": lambda life, rng: competing_risks(life, rng.integers(3, size=ROWS)),
}


@pytest.fixture
def fit(monkeypatch, rng):
    """The estimator, and its additive member as the solver left it."""
    members = []
    solver = fitting.fit_additive
    monkeypatch.setattr(
        fitting, "fit_additive", lambda *a: members.append(solver(*a)) or members[0]
    )

    def fit(kind, **many_levels):
        X = pd.DataFrame({"age": rng.normal(size=ROWS), "arm": rng.choice(["a", "b"], ROWS)})
        for name, count in many_levels.items():
            X[name] = pd.Categorical(rng.integers(count, size=ROWS))
        life = rng.exponential(np.exp(-X.age / 2 - 0.3 * (X.arm == "b")))
        weights = rng.uniform(0.5, 2, ROWS)
        return estimate(X, OUTCOMES[kind](life, rng), sample_weight=weights), members[0]

    return fit


def log_posterior(member, precision=None, rows=slice(None)):
    design = member.design.take(rows)
    design = design._replace(
        **{k: getattr(design, k).double() for k in ("steady", "drifting", "waves")}
    )
    observed = member.rows.observed[rows].to(torch.float64)
    precision = member.solution.precision if precision is None else precision

    def objective(flat):
        coefficients = flat.view_as(precision)
        terms = observed.gains(design.log_ratios(coefficients))
        return terms @ observed.target.row_weights - (precision * coefficients**2).sum() / 2

    return objective


def newton_step(objective, start):
    """The step from `start`, and the covariance there."""
    covariance = (-hessian(objective, start.flatten(), vectorize=True)).inverse()
    return covariance @ jacobian(objective, start.flatten()), covariance


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("many_levels", [{}, {"site": 40}, {"site": 40, "surgeon": 35}])
def test_the_mode_and_covariance_match_autograd(fit, kind, many_levels, monkeypatch):
    monkeypatch.setattr(curvature, "AS_IF_KNOWN", 0)
    _, member = fit(kind, **many_levels)
    step, covariance = newton_step(log_posterior(member), member.solution.mode)
    errors = covariance.diagonal().sqrt()
    assert (step / errors).abs().max() < 0.01
    size = member.solution.mode.shape[1]
    first_cause = member.solution.posteriors[0]
    found = torch.stack([first_cause.solve(unit) for unit in torch.eye(size).double()])
    gaps = (found - covariance[:size, :size]) / errors[:size].outer(errors[:size])
    assert gaps.abs().max() < 0.02
    assert first_cause.variances().numpy() == pytest.approx(errors[:size].numpy() ** 2, rel=0.05)
    drawn = first_cause.deviations(4000, torch.Generator().manual_seed(0))
    assert drawn.std(0).numpy() == pytest.approx(errors[:size].numpy(), rel=0.08)


def test_leaving_a_fold_out_is_nearly_a_refit(fit):
    _, member = fit("right", site=40)
    objective = log_posterior(member, rows=np.flatnonzero(member.rows.fold != 2))
    step, covariance = newton_step(objective, member.without(2).double())
    assert (step / covariance.diagonal().sqrt()).abs().max() < 0.1


def test_lifting_a_prior_is_nearly_a_refit_without_it(fit):
    model, member = fit("right")
    shrinkage = model.net.shrinkage
    shrinkage.unmet.zero_()  # As if there were no nets.
    arm = model.columns_.layout.numbering["arm"]
    is_product = shrinkage.owners != shrinkage.partners
    own = (shrinkage.owners == arm) & ~is_product
    subgroup = torch.tensor([0.0, 0.5, 0, 0])  # The second product alone.
    product = shrinkage.chosen[is_product][1]
    precision = member.solution.precision.clone()
    precision[:, shrinkage.chosen[own]] -= shrinkage.excess[:, own]
    precision[:, product] = 1 / (1 / precision[:, product] + SUBGROUP_VARIANCE / 4)
    drawn = member.solution.posteriors[0].deviations(4000, torch.Generator().manual_seed(0))[
        :, None
    ]
    shift, drawn = shrinkage.lifted([arm], subgroup, member.solution.mode, drawn)
    step, covariance = newton_step(log_posterior(member, precision), member.solution.mode + shift)
    errors = covariance.diagonal().sqrt()
    assert (step / errors).abs().max() < 0.15
    assert drawn[:, 0].std(0).numpy() == pytest.approx(errors.numpy(), rel=0.08)


def test_with_many_rows_the_coefficients_are_coxs(rng):
    x = np.c_[rng.normal(size=(10_000, 2)), rng.random(10_000) < 0.3]
    y = censor(Weibull(0.3, 1.4, [0.6, -0.3, 0.5]).sample(x, seed=0), dropout_rate=0.3, seed=0)
    cox = CoxPHSurvivalAnalysis().fit(x, Outcomes.read(y).to_sksurv())
    model = estimate(x, y)
    ratios = [diagnostics.hazard_ratio(model, x[:500], k, (0, 1), [0, 2]) for k in range(3)]
    assert np.log(pd.concat(ratios).estimate.to_numpy()) == pytest.approx(cox.coef_, abs=0.04)

    net = model.net
    design = net.basis(net.features(torch.from_numpy(model.columns_.transform(x))))
    log_ratios = design.log_ratios(net.mode).mean((1, 2))
    slopes, *_ = np.linalg.lstsq(np.c_[x, np.ones(len(x))], log_ratios)
    assert slopes[:3] == pytest.approx(cox.coef_, abs=0.015)


def test_a_sampled_curvature_leads_to_the_same_mode(fit, monkeypatch):
    monkeypatch.setattr("pycox_isf.estimator.additive.fitting._stride", lambda *_: 2)
    _, member = fit("right", site=40)
    step, covariance = newton_step(log_posterior(member), member.solution.mode)
    assert (step / covariance.diagonal().sqrt()).abs().max() < 0.1
