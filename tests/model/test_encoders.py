"""`ISF` around encoders of any width and shape, and on a new cohort."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.tasks import renewals
from pycox_isf import ISF, ISFLoss, KeepBest, competing_risks
from pycox_isf.data.nonparametric import kaplan_meier

from ..helpers import build, mlp, observed


@pytest.mark.parametrize("width", [1, 10, 768])
@pytest.mark.parametrize("plain_optimizer", [False, True])
def test_any_width_trains_saves_and_trains_on(data, width, plain_optimizer):
    x, *y = data
    model, target = build(3, tuple(y), net=nn.Linear(3, width))
    if plain_optimizer:
        model.optimizer = torch.optim.Adam(model.net.encoder.parameters(), 0.01)
    model.lr_finder(x, target, n_steps=3)
    model.optimizer.set_lr(0.01)
    model.fit(x, target, 64, 15, verbose=False)
    assert np.corrcoef(model.predict_risk(x), x @ [0.8, -0.5, 0])[0, 1] > 0.9
    model.save("model")
    model.save_model_weights("weights")
    other = ISF(nn.Linear(3, width), device="cpu")
    other.net.load_state_dict(torch.load("weights"))
    for twin in ISF.load("model", device="cpu"), other:
        np.testing.assert_array_equal(twin.predict_surv(x), model.predict_surv(x))
        twin.fit(x, target, verbose=False)
        assert not twin.net.head.projection.weight.equal(model.net.head.projection.weight)


class Pooling(nn.Linear):
    def forward(self, bag):
        return super().forward(bag.mean(0, keepdim=True))


def test_a_bag_of_patches_is_one_subject(rng):
    model, target = build(16, (rng.exponential(30, 3), np.ones(3)), net=Pooling(16, 8))
    bags = [torch.randn(size, 16) for size in (500, 3000, 70_000)]
    labelled = DataLoader(list(zip(bags, zip(*target, strict=True), strict=True)), batch_size=None)
    log = model.fit_dataloader(labelled, verbose=False, val_dataloader=labelled).to_pandas()
    assert model.predict_surv_df(DataLoader(bags, batch_size=None)).shape[1] == 3
    logits = torch.cat([model.net(bag) for bag in bags])
    expected = ISFLoss()(logits, *map(torch.tensor, target))
    assert log.val_loss.item() == pytest.approx(expected.item(), rel=1e-4)


def test_an_encoding_for_each_cause(data, rng):
    x, durations, events = data
    y = competing_risks(durations, events * np.where(x[:, 2] > 0, 1, 2))
    model, target = build(3, y, net=nn.Sequential(nn.Linear(3, 20), nn.Unflatten(1, (2, 10))))
    model.fit(x, target, 64, 20, verbose=False)
    first, second = model.predict_cif(x, times=8)[:, 0]
    assert np.mean((first > second) == (x[:, 2] > 0)) > 0.9


def test_targets_for_each_step_with_a_loss_of_ones_own_find_the_marginal_hazard(rng):
    def loss(logits, bounds, events):
        return ISFLoss()(logits[:, -2:], bounds[:, -2:], events[:, -2:])

    durations = rng.weibull(3, (200, 4))
    labtrans = ISF.label_transform()
    target = labtrans.fit_transform(durations, np.ones((200, 4)))
    model, x = ISF(nn.Linear(2, 32), device="cpu", loss=loss), torch.zeros(200, 4, 2)
    model.fit(x, target, epochs=1, verbose=False)
    surv = model.net.head(model.net.encoder(x)).survival([0.5, 1]).mean((0, 1))
    assert surv.tolist() == pytest.approx(np.exp([-0.125, -1]), abs=0.06)
    with pytest.raises(ValueError, match=r"net.head\(encoded\)"):
        model.predict_surv(x)


def test_a_target_of_another_kind_is_told_how_to_start(data):
    model, _ = build(3, data[1:])
    model.loss = lambda logits, durations: logits.square().mean()
    with pytest.warns(UserWarning, match="start_from"):
        model.fit(data[0], data[1], verbose=False)


def test_a_compiled_net_is_the_same_model(model, data):
    compiled = ISF(torch.compile(model.net), device="cpu")
    np.testing.assert_array_equal(compiled.predict_surv(data[0]), model.predict_surv(data[0]))


def as_pair(rows):
    x, *target = torch.utils.data.default_collate(rows)
    return x, target


def test_a_target_from_another_grid_is_refused_under_spawned_workers(model, data):
    _, target = build(3, data[1:], 10)
    rows = TensorDataset(*map(torch.from_numpy, (data[0], *target)))
    options = {"num_workers": 1, "multiprocessing_context": "spawn", "collate_fn": as_pair}
    with pytest.raises(ValueError, match="another grid"):
        model.fit_dataloader(DataLoader(rows, 100, **options))


def test_a_trained_net_moves_to_another_cohort_only_by_transfer(model, data, rng):
    x = data[0]
    life = 100 * rng.weibull(3, 300) * np.exp(-x @ [0.8, -0.5, 0] / 3)
    labtrans = ISF.label_transform(len(model.duration_index), "quantiles")
    target = labtrans.fit_transform(observed(life, 200))
    before = model.predict_surv(x)
    with pytest.raises(ValueError, match="transfer"):
        ISF(model.net, duration_index=labtrans.cuts)
    torch.optim.lr_scheduler.ConstantLR(model.optimizer.optimizer, factor=1e-9)
    moved = model.transfer(target)
    assert moved.optimizer.param_groups[0]["lr"] == 0.01
    np.testing.assert_array_equal(moved.duration_index, labtrans.cuts)
    assert np.corrcoef(moved.predict_risk(x), model.predict_risk(x))[0, 1] > 0.95
    times = np.array([50, 90, 130.0])
    expected = kaplan_meier(life, life > 0, times)
    np.testing.assert_allclose(moved.predict_surv(x, times=times).mean(0), expected, atol=0.08)
    log = moved.fit(x, target, 64, 5, verbose=False).to_pandas()
    assert len(log) == 5
    assert log.train_loss.iloc[-1] < log.train_loss.iloc[0]
    np.testing.assert_array_equal(model.predict_surv(x), before)


def test_each_plan_has_its_own_spikes():
    x, durations, events, hazards = renewals(13_000, seed=0)
    model, target = build(6, (durations[:8000], events[:8000]), net=mlp(6, dropout=0.1))
    labtrans = ISF.label_transform(model.duration_index)
    val = x[8000:10_000], labtrans.transform(durations[8000:10_000], events[8000:10_000])
    model.fit(x[:8000], target, 256, 100, [KeepBest()], False, val_data=val)

    def loss(surv):
        reached, before = np.take_along_axis(
            surv, durations[10_000:, None].astype(int) - [0, 1], 1
        ).T
        return -np.log(np.where(events[10_000:], before - reached, reached)).mean()

    truth = loss(np.c_[np.ones(3000), (1 - hazards[10_000:]).cumprod(1)])
    for view, most in (model, 0.025), (model.interpolate(3), 0.035):
        assert loss(view.predict_surv(x[10_000:], times=np.arange(37))) - truth < most
