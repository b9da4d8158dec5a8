import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from pycox_isf import ISF, ISFNet, interval_censored, right_censored
from pycox_isf.model import inference

pytestmark = pytest.mark.filterwarnings("ignore:.*well beyond follow-up")


def wild(seed, unit=1.0):
    """An untrained model with steep hazards on an uneven grid, and rows for it."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    cuts = np.r_[0, rng.exponential(size=rng.integers(1, 12))].cumsum() + seed % 2 * 3
    model = ISF(ISFNet(nn.Linear(2, 8), 8), duration_index=cuts * unit)
    model.net.head.hazard.last.weight.data *= 8
    return model, rng.normal(0, 3, (9, 2)), cuts * unit


SEEDS = pytest.mark.parametrize("seed", range(8))


@SEEDS
def test_curves_start_at_one_and_never_rise(seed):
    model, x, cuts = wild(seed)
    times = np.sort(np.r_[-1, 0, model.prediction_times, np.linspace(0, cuts[-1], 2000)])
    for predictor in model, model.interpolate(3):
        surv = predictor.predict_surv(x, times=times)
        assert (surv[:, times <= cuts[0]] == 1).all()
        assert (np.diff(surv) <= 0).all()
        assert (surv >= 0).all()


@SEEDS
def test_a_value_does_not_depend_on_what_else_was_asked(seed, monkeypatch):
    model, x, cuts = wild(seed)
    times = np.random.default_rng(seed).uniform(0, cuts[-1], 30)
    whole = model.predict_surv(x, times=times, given=times[:9])
    alone = model.predict_surv(x[4:5], times=times[7], given=times[4])
    assert alone.item() == pytest.approx(whole[4, 7], abs=1e-6)
    monkeypatch.setitem(inference.CHUNK_VALUES, "cpu", 70)
    chunked = model.predict_surv(x, 5, times=times, given=times[:9])
    np.testing.assert_allclose(chunked, whole, atol=1e-6)


@SEEDS
def test_hazard_density_and_pmf_agree_with_the_curve(seed):
    model, x, cuts = wild(seed)
    times = np.linspace(cuts[:-1], cuts[1:], 5000, axis=1).ravel()
    times = np.sort(np.r_[times, cuts[:-1] + 1e-5 * np.diff(cuts)])
    surv, total = model.predict_surv(x, times=cuts), model.predict_cumulative_hazard(x, times=cuts)
    np.testing.assert_allclose(np.exp(-total), surv, atol=1e-6)
    hazard = np.trapezoid(model.predict_hazard(x, times=times), times)
    np.testing.assert_allclose(hazard, total[:, -1], rtol=5e-3)
    density = np.trapezoid(model.predict_density(x, times=times), times)
    np.testing.assert_allclose(density, 1 - surv[:, -1], rtol=5e-3)
    np.testing.assert_allclose(model.predict_pmf(x), -np.diff(surv, append=0), atol=1e-6)


@SEEDS
@pytest.mark.parametrize("conditional", [False, True])
def test_quantiles_and_rmst_agree_with_the_curve(seed, conditional):
    model, x, cuts = wild(seed)
    given = np.linspace(0, cuts[-1], 9) if conditional else None
    levels = np.array([0.01, 0.3, 0.5, 0.95])
    for row, quantiles in enumerate(model.predict_quantile(x, levels, given=given)):
        surv = model.predict_surv(x, times=quantiles, given=given)[row]
        np.testing.assert_allclose(surv, 1 - levels, atol=1e-4)
    times = np.linspace(0, (0.9 + seed // 4) * cuts[-1], 100_001)
    area = np.trapezoid(model.predict_surv(x, times=times, given=given), times)
    np.testing.assert_allclose(model.predict_rmst(x, times[-1], given=given), area, rtol=1e-4)


@SEEDS
def test_samples_follow_the_curve(seed):
    model, x, cuts = wild(seed)
    draws, times = model.sample(x, 20_000, seed=seed), np.linspace(0, 2 * cuts[-1], 25)
    found = (draws[:, :, None] > times).mean(1)
    np.testing.assert_allclose(found, model.predict_surv(x, times=times), atol=0.015)
    np.testing.assert_allclose(draws, model.sample(x, 20_000, seed=seed, batch_size=2), rtol=1e-3)


@SEEDS
def test_a_change_of_unit_changes_only_the_unit(seed):
    (days, x, cuts), (seconds, *_) = wild(seed), wild(seed, 86_400)
    np.testing.assert_allclose(seconds.predict_surv(x), days.predict_surv(x), atol=1e-6)
    np.testing.assert_allclose(seconds.predict_quantile(x) / 86_400, days.predict_quantile(x))
    np.testing.assert_allclose(seconds.predict_risk(x), days.predict_risk(x), atol=1e-9)
    t = np.linspace(0.01, 0.99, 7) * cuts[-1]
    hazard = seconds.predict_hazard(x, times=t * 86_400) * 86_400
    np.testing.assert_allclose(hazard, days.predict_hazard(x, times=t), rtol=1e-6)


def test_a_constant_hazard_gives_the_exponential_distribution():
    model = ISF(nn.Linear(1, 32), duration_index=np.arange(0, 41, 2))
    model.net.head.hazard.last.weight.data.zero_()
    model.net.start_at(torch.tensor(0.5))
    x, truth = np.zeros((4, 1)), stats.expon(scale=4)
    assert model.predict_quantile(x, 0.5) == pytest.approx(truth.median())
    assert model.predict_rmst(x, 7) == pytest.approx(4 * truth.cdf(7))
    y = interval_censored([3, 3, 1, 0], [3, np.inf, 5, 2], entry=[0, 1, 0, 0])
    expected = [truth.pdf(3), truth.sf(2), truth.sf(1) - truth.sf(5), truth.cdf(2)]
    for predictor in model, model.interpolate(3):
        np.testing.assert_allclose(predictor.log_likelihood(x, y), np.log(expected), rtol=1e-6)

    y = interval_censored([70, 70, 30, 50], [70, np.inf, 70, 70], entry=[0, 45, 0, 0])
    expected = [truth.pdf(70), truth.sf(25), *(truth.sf([30, 50]) - truth.sf(70))]
    np.testing.assert_allclose(model.log_likelihood(x, y), np.log(expected), rtol=1e-6)
    assert model.predict_quantile(x, 0.5, given=100) == pytest.approx(100 + truth.median())


@SEEDS
def test_past_the_grid_the_hazard_keeps_its_mean_over_the_last_tenth(seed):
    model, x, cuts = wild(seed)
    model.duration_index = cuts = np.linspace(cuts[0], cuts[-1], len(cuts))  # With no heap.
    stretch = np.ptp(cuts) / 10
    times = cuts[-1] + stretch * np.array([-1, 0, 1, 2])
    steps = np.diff(model.predict_cumulative_hazard(x, times=times))
    np.testing.assert_allclose(steps, steps[:, :1].repeat(3, 1), atol=1e-4)
    hazard = model.predict_hazard(x, times=times[-1])
    np.testing.assert_allclose(hazard * stretch, steps[:, :1], atol=1e-4)
    assert (model.predict_surv(x, times=np.inf) == 0).all()


@pytest.mark.filterwarnings("error")
def test_only_answers_well_beyond_follow_up_are_warned_of():
    model, x, cuts = wild(0)
    model.predict_surv(x, times=1.4 * cuts[-1])
    with pytest.warns(UserWarning, match="1 requested times lie well beyond") as caught:
        model.predict_surv(x, times=[cuts[-1], 2 * cuts[-1]])
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="quantiles lie well beyond"):
        model.predict_quantile(x, 1 - 1e-9)


@SEEDS
def test_the_hazard_does_not_jump_at_the_cuts(seed):
    model, x, cuts = wild(seed)
    for predictor in model, model.interpolate(4):
        before, after = (predictor.predict_hazard(x, times=cuts[1:-1] + d) for d in (-1e-5, 1e-5))
        np.testing.assert_allclose(before, after, rtol=1e-6)


def test_interpolation_asks_the_net_afresh_and_converges():
    model, x, cuts = wild(2)
    coarse, fine, finest = (model.interpolate(s).predict_surv(x, times=cuts) for s in (1, 10, 100))
    np.testing.assert_array_equal(coarse, model.predict_surv(x, times=cuts))
    assert abs(fine - finest).max() < abs(coarse - finest).max() / 10
    assert model.interpolate(4).predict_pmf(x).shape == (9, 4 * len(cuts) - 3)


def test_return_types_are_pycoxs(model, data):
    x, tensor = data[0], torch.tensor(data[0])
    for method in model.predict_surv, model.predict_hazard, model.predict_pmf, model.predict:
        assert type(method(x)) is type(method(tensor, numpy=True)) is np.ndarray
        assert type(method(tensor)) is type(method(x, numpy=False)) is torch.Tensor
    frame = model.predict_surv_df(x)
    np.testing.assert_array_equal(frame.to_numpy().T, model.predict_surv(x))
    np.testing.assert_array_equal(frame.index, model.prediction_times)
    assert np.isin(model.duration_index, frame.index).all()


def test_the_survival_module_is_differentiable_and_exports(model, data):
    x, times = torch.tensor(data[0][:5], requires_grad=True), [1.0, 4.0]
    module = model.survival_module(times)
    expected = model.predict_surv(x, times=times)
    torch.testing.assert_close(module(x), expected)
    (gradient,) = torch.autograd.grad(module(x)[0, 1], x)
    torch.testing.assert_close(torch.func.jacrev(module)(x)[0, 1], gradient)
    nudge = torch.tensor([1e-3, 0, 0])
    slope = (module(x + nudge) - module(x - nudge))[0, 1] / 2e-3
    assert gradient[0, 0].item() == pytest.approx(slope.item(), abs=2e-3)
    dynamic = (({0: torch.export.Dim("rows", max=10**6)},),)
    exported = torch.export.export(module, (x,), dynamic_shapes=dynamic, strict=False).module()
    torch.testing.assert_close(exported(x[:3]), expected[:3])
    assert model.net.training
    np.testing.assert_allclose(model.risk_function(4)(data[0][:5]), 1 - expected[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x: m.predict_surv(x, times=[1, np.nan]), "`times` is missing"),
        (lambda m, x: m.predict_surv(x, given=[1, 1]), "Lengths differ"),
        (lambda m, x: m.predict_surv(x, given=np.ones(10)), "Lengths differ"),
        (lambda m, x: m.log_likelihood(x, right_censored([1], [1])), "Lengths differ"),
        (lambda m, x: m.predict_quantile(x, 50), "below 1"),
        (lambda m, x: m.predict_rmst(x, np.inf), "finite"),
        (lambda m, x: m.predict_surv(x[:0]), "no rows"),
        (lambda m, x: m.interpolate(10**9), "smaller `sub`"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(*wild(0)[:2])


def test_each_subject_may_have_its_own_horizon(model, data, rng):
    x = data[0][:40]
    age = rng.uniform(0, 6, 40)
    ahead = age + rng.uniform(-1, 6, 40).clip(-age)
    for given in None, age:
        surv = model.predict_surv(x, times=ahead, given=given)
        risk = model.predict_risk(x, ahead, given=given, batch_size=7)
        np.testing.assert_allclose(risk, 1 - surv.diagonal(), atol=1e-6)
        areas = [model.predict_rmst(x, end, given=given)[k] for k, end in enumerate(ahead)]
        np.testing.assert_allclose(model.predict_rmst(x, ahead, given=given), areas, atol=1e-6)
    with pytest.raises(ValueError, match="`horizon` has 3"):
        model.predict_risk(x, [1, 2, 3])


@pytest.mark.parametrize("sub", [1, 3])
def test_an_answer_does_not_depend_on_the_other_times(model, data, sub):
    finer = model.interpolate(sub)
    x = data[0][:20]
    end = model.duration_index[-1]
    for time in 0, *model.duration_index[[1, 7, -2]], 0.37 * end:
        for name in "surv", "hazard", "density", "cif":
            predict = getattr(finer, f"predict_{name}")
            together = predict(x, times=[time, end]).take([0], 1)
            np.testing.assert_allclose(predict(x, times=[time]), together, rtol=1e-5)
