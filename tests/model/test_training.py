import copy
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import torchtuples as tt
from torch import nn

from pycox_isf import ISF, AverageWeights, ISFLoss, ISFNet, KeepBest

from ..helpers import build, mlp, real_data

EarlyStopping = tt.callbacks.EarlyStopping


def weights_of(model):
    return [p.detach().clone() for p in model.net.parameters() if p is not model.net.head.heaps]


@pytest.mark.parametrize("callback", [EarlyStopping, KeepBest])
def test_early_stopping_needs_validation_data(data, callback):
    model, target = build(3, data[1:])
    with pytest.raises(ValueError, match="no validation data"):
        model.fit(data[0], target, callbacks=[callback()])
    assert os.listdir() == []


@pytest.mark.parametrize(
    "watcher", [lambda: EarlyStopping(patience=2), tt.callbacks.EarlyStoppingCycle]
)
def test_a_reused_callback_starts_fresh(data, watcher):
    def history(callback):
        torch.manual_seed(0)
        model, target = build(3, data[1:])
        model.optimizer = tt.optim.AdamWR(0.01)
        val = tt.tuplefy(data[0], target).iloc[200:]
        train = tt.tuplefy(data[0], target).iloc[:200]
        log = model.fit(*train, 64, 35, [callback], False, val_data=val).to_pandas()
        assert model.score_in_batches(*val)["loss"] == pytest.approx(log.val_loss.min())
        return log.val_loss.tolist()

    reused = watcher()
    assert history(reused) == history(reused)
    assert os.listdir() == []


@pytest.mark.parametrize(
    "optimizer",
    [lambda net: torch.optim.Adam(net.parameters()), lambda _: tt.optim.AdamWR(), lambda _: None],
)
def test_every_parameter_trains_and_lr_finder_works(data, optimizer):
    labtrans, net = ISF.label_transform(), mlp(3)
    target = labtrans.fit_transform(*data[1:])
    model = ISF(net, optimizer(net), duration_index=labtrans.cuts)
    before, callbacks = weights_of(model), []
    finder = model.lr_finder(data[0], target, 64, n_steps=30, callbacks=callbacks)
    assert model.optimizer.param_groups[0]["lr"] == finder.get_best_lr()
    assert callbacks == os.listdir() == []
    torch.testing.assert_close(weights_of(model), before)
    model.fit(data[0], target, 64, 2, verbose=False)
    assert all((a != b).any() for a, b in zip(weights_of(model), before, strict=True))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_work_and_hold_no_rows(data, clone):
    model, target = build(3, data[1:])
    x = data[0]
    metrics = {"mean": lambda logits, *_: logits.mean()}
    model.fit(x, target, 64, 2, [EarlyStopping()], False, metrics=metrics, val_data=(x, target))
    twin = clone(model)
    np.testing.assert_array_equal(twin.predict_surv(x), model.predict_surv(x))
    assert not any(row.tobytes() in pickle.dumps(model) for row in x[::20])
    twin.fit(x, target, verbose=False)
    assert (twin.predict_surv(x) != model.predict_surv(x)).any()


def test_validation_is_a_mean_over_rows(model, data):
    rows = tt.tuplefy(data[0], build(3, data[1:])[1]).iloc[:257]
    whole, batched = (model.score_in_batches(*rows, batch_size=b)["loss"] for b in (257, 256))
    assert batched == pytest.approx(whole, rel=1e-6)


def test_a_last_batch_of_one_row_trains(data):
    model, target = build(3, data[1:])
    loader = tt.make_dataloader((data[0], target), 299, True)
    assert np.isfinite(model.fit_dataloader(loader, 2, verbose=False).to_pandas().train_loss).all()


def test_modes_are_kept(model, data):
    frozen = model.net.encoder.net[0].batch_norm.eval()
    statistics, modes = frozen.running_mean.clone(), [m.training for m in model.net.modules()]
    target = build(3, data[1:])[1]
    model.fit(data[0], target, epochs=2, verbose=False, val_data=(data[0], target))
    model.predict_surv(data[0])
    model.predict(data[0])
    assert [m.training for m in model.net.modules()] == modes
    assert frozen.running_mean.equal(statistics)
    model.net.eval()
    model.predict_surv(data[0])
    assert not model.net.training


def test_metrics_see_every_node(model, data):
    target = build(3, data[1:])[1]
    metrics = {"last": lambda logits, *_: logits[:, 0, -1].mean()}
    log = model.fit(data[0], target, verbose=False, metrics=metrics, val_data=(data[0], target))
    expected = model.predict(data[0])[:, 0, -1].mean()
    assert log.to_pandas().val_last.iloc[-1] == pytest.approx(expected, rel=1e-5)


def test_a_net_with_a_second_output_and_loss(data):
    class Autoencoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.predict, self.decode = nn.Linear(3, 32), nn.Linear(32, 3)

        def forward(self, x):
            return self.predict(x), self.decode(self.predict(x))

    def loss(logits, decoded, target, x):
        return ISFLoss()(logits, *target) + nn.functional.mse_loss(decoded, x)

    model, target = build(3, data[1:], net=Autoencoder())
    model.loss = loss
    model.fit(data[0], (target, data[0]), 64, 20, verbose=False)
    np.testing.assert_allclose(model.predict_net(data[0])[1], data[0], atol=0.5)
    assert np.corrcoef(model.predict_risk(data[0]), data[0][:, 0])[0, 1] > 0.6


def test_divergence_is_an_error_and_leaves_finite_weights(data):
    model, target = build(3, data[1:])
    model.optimizer = tt.optim.SGD(1e12)
    with pytest.raises(FloatingPointError, match="Lower the learning rate"):
        model.fit(data[0], target, 32, 20, [EarlyStopping()], False, val_data=(data[0], target))
    assert all(p.isfinite().all() for p in model.net.parameters())
    assert os.listdir() == []


@pytest.mark.parametrize("stopper", [EarlyStopping, KeepBest])
def test_an_interrupt_leaves_a_usable_model_and_no_file(data, stopper):
    class Interrupt(tt.callbacks.Callback):
        def before_step(self):
            if self.model.log.epoch == 2:
                raise KeyboardInterrupt

    model, target = build(3, data[1:])
    val = data[0], target
    with pytest.raises(KeyboardInterrupt):
        model.fit(*val, 64, 9, [stopper(), Interrupt()], False, val_data=val)
    assert os.listdir() == []
    assert model.score_in_batches(*val)["loss"] == model.log.to_pandas().val_loss.min()
    assert len(model.fit(*val, verbose=False).to_pandas()) == 3


def test_torchs_own_weight_averaging_works(data):
    model, target = build(3, data[1:], net=nn.Linear(3, 32))
    average = torch.optim.swa_utils.AveragedModel(model.net)
    model.fit(pd.DataFrame(data[0]), target, verbose=False)
    average.update_parameters(model.net)
    expected = model.predict_surv(data[0])
    model.net.load_state_dict({k: (v + v) / 2 for k, v in average.module.state_dict().items()})
    np.testing.assert_array_equal(model.predict_surv(data[0]), expected)


def test_a_sliced_parameter_trains_and_its_neighbours_do_not(data):
    whole, encoder = torch.randn(32, 6), nn.Linear(3, 32)
    before, encoder.weight = whole.clone(), nn.Parameter(whole[:, :3])
    model, target = build(3, data[1:], net=encoder)
    model.fit(data[0], target, verbose=False)
    assert (whole != before)[:, :3].all()
    assert whole[:, 3:].equal(before[:, 3:])


def test_fit_inside_autocast_learns(data):
    def likelihood(mixed):
        torch.manual_seed(0)
        model, target = build(3, data[1:])
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            model.fit(data[0], target, 64, 10, verbose=False)
            return model.log_likelihood(data[0], data[1:]).mean()

    assert likelihood(True) == pytest.approx(likelihood(False), abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_lr_finder_finds_a_rate_that_trains(seed):
    x, *y = real_data("rotterdam")
    torch.manual_seed(seed)
    model, target = build(5, tuple(y), net=mlp(5, dropout=0.1))
    assert 1e-3 < model.lr_finder(x, target, 256, tolerance=[2, 50][seed % 2]).get_best_lr() < 0.2


def test_an_encoders_own_error_is_reported_at_once(data):
    class Broken(nn.Embedding):
        def forward(self, codes):
            calls.append(codes.dtype)
            return super().forward(codes).view(7, 11, 13)

    calls = []
    model, target = build(3, data[1:], net=Broken(2, 32))
    with pytest.raises(RuntimeError, match="shape .* is invalid"):
        model.fit(data[2], target)
    assert calls == [torch.int64]


def test_wrong_targets_and_widths(data):
    x, model, target = data[0], *build(3, data[1:], 10)
    with pytest.raises(ValueError, match="label_transform"):
        model.fit(x, data[1:])
    with pytest.raises(ValueError, match="same transform's `cuts`"):
        model.fit(x, tuple(map(torch.tensor, build(3, data[1:], 20)[1])))
    with pytest.raises(ValueError, match="`val_data` must be a pair"):
        model.fit(x, target, val_data=x)
    with pytest.raises(ValueError, match="`input` must be a pair"):
        model.fit(x)
    with pytest.raises(ValueError, match=r"different lengths: \[299, 300, 300\]"):
        model.fit(x[1:], target)
    with pytest.raises(ValueError, match=r"ends in \[32\], not \[300, 10\]"):
        build(3, data[1:], 10, net=mlp(3, 10))[0].predict_surv(x)


@pytest.mark.parametrize(
    ("durations", "events"),
    [([3.0], [1]), ([1, 2, 3], [0, 0, 0]), ([2, 2, 2], [1, 1, 0]), ([1e-9, 1, 1e12], [1, 1, 1])],
)
def test_degenerate_data_give_valid_curves(durations, events):
    x = np.eye(3)[: len(events)]
    model, target = build(3, (durations, events))
    model.fit(x, target, epochs=5, verbose=False)
    surv = model.predict_surv(x)
    assert (surv[:, 0] == 1).all()
    assert (np.diff(surv) <= 0).all()


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_extreme_units_on_ten_thousand_cells(data, unit):
    def curves(unit):
        torch.manual_seed(0)
        model, target = build(
            3, (data[1][:40] * unit, data[2][:40]), epsilon=0.0015 * unit, t_max=15 * unit
        )
        assert model.net.cells == 10_000
        model.fit(data[0][:40], target, epochs=2, verbose=False)
        return model.predict_surv(data[0][:5], times=np.array([1, 5]) * unit)

    np.testing.assert_allclose(curves(unit), curves(1), atol=1e-4)


def test_averaged_weights_are_the_ones_validated_and_kept(data):
    class Trace(tt.callbacks.Callback):
        def on_batch_end(self):
            path.append(self.model.net.bias.item())

    model, target = build(3, data[1:], net=nn.Linear(3, 32))
    path, val = [], (data[0], target)
    model.fit(*val, 30, 3, [Trace(), AverageWeights(5), KeepBest(9, 9)], False, val_data=val)
    expected = 0
    for step, value in enumerate(path):
        expected += (value - expected) * max(1 / 5, 4 / (step + 4))
    assert model.net.bias.item() == pytest.approx(expected)
    assert model.score_in_batches(*val)["loss"] == model.log.to_pandas().val_loss.iloc[-1]


def test_the_head_trains_however_the_optimiser_arrives(data):
    model, target = build(3, data[1:], net=ISFNet(mlp(3, 8), 8))
    model.optimizer = torch.optim.SGD(model.net.encoder.parameters(), 0.1)
    before = model.net.head.hazard.last.weight.clone()
    model.fit(data[0], target, verbose=False)
    assert (model.net.head.hazard.last.weight != before).any()


def test_a_failed_fit_leaves_an_earlier_checkpoint_alone(model, data):
    model.save_model_weights("best")
    other, target = build(3, data[1:], 5, net=mlp(4))
    with pytest.raises(RuntimeError):
        other.fit(
            data[0], target, callbacks=[EarlyStopping(file_path="best")], val_data=(data[0], target)
        )
    assert os.listdir() == ["best"]
    assert other.net.cells == 4


def test_a_score_that_is_never_finite_is_an_error(data):
    model, target = build(3, data[1:])
    options = {"metrics": {"m": lambda *_: torch.tensor(np.nan)}, "val_data": (data[0], target)}
    with pytest.raises(FloatingPointError, match="never finite"):
        model.fit(data[0], target, 256, 2, [EarlyStopping("m")], False, **options)


@pytest.mark.parametrize(("batch_size", "threads"), [(32, 1), (30_000, 2)])
def test_only_small_steps_run_on_one_thread(data, batch_size, threads):
    seen = []

    class Watch(tt.callbacks.Callback):
        def on_batch_end(self):
            seen.append(torch.get_num_threads())

    model, target = build(3, data[1:])
    torch.set_num_threads(2)
    model.fit(data[0], target, batch_size, callbacks=[Watch()], verbose=False)
    assert set(seen) == {threads}
    assert torch.get_num_threads() == 2


def test_a_lazy_layer_takes_its_size_from_the_first_batch(data):
    model, target = build(3, data[1:], net=torch.nn.LazyLinear(32))
    torch.set_num_threads(2)
    log = model.fit(data[0], target, 64, 5, verbose=False).to_pandas()
    assert log.train_loss.iloc[-1] < log.train_loss.iloc[0]


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_quick_steps_are_torchs_own_and_give_way_to_hooks(data, kind):
    def trained(hook):
        torch.manual_seed(0)
        model, target = build(3, data[1:])
        optimizer = kind(model.net.parameters(), 0.01, (0.8, 0.9), weight_decay=0.1)
        if hook:
            optimizer.register_step_post_hook(hook)
        model.optimizer = optimizer
        model.fit(data[0], target, 100, 2, verbose=False)
        return weights_of(model)

    steps = []
    torch.testing.assert_close(trained(None), trained(lambda *_: steps.append(1)), rtol=0, atol=0)
    assert len(steps) == 6
