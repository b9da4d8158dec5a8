"""On a GPU, or else on a pretend one, everything gives what the CPU gives."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import torchtuples as tt
from torch.nn.utils.rnn import pack_sequence

import pycox_isf as isf
from pycox_isf import ISF, ISFEstimator, ISFNet, diagnostics, evaluation, study
from pycox_isf._utils.seeding import seeded

from ..helpers import mlp
from ..model.test_batches import History, Text
from .pretend import second_device

pytestmark = pytest.mark.filterwarnings("ignore:.*beyond follow-up")

TIMES = [1.0, 4.0, 16.0]


@pytest.fixture(params=["like CUDA", "like MPS"])
def device(request):
    if torch.cuda.is_available() and request.param == "like CUDA":
        yield torch.device("cuda", 0)
        return
    with second_device(float64=request.param == "like CUDA") as pretend:
        yield pretend


@pytest.fixture
def competing(data, rng):
    x, durations, events = data
    return x, isf.competing_risks(durations, events * rng.integers(1, 3, len(x)))


def trained(net, x, y, device, **options):
    torch.manual_seed(0)
    labtrans = ISF.label_transform(12)
    target = labtrans.fit_transform(y)
    model = ISF(net, tt.optim.Adam(0.01), device, labtrans.cuts, causes=labtrans.causes)
    model.fit(x, target, 128, 2, verbose=False, val_data=(x, target), **options)
    return model


def on_the_cpu(model):
    model.save("model")
    return ISF.load("model", device="cpu") if type(model) is ISF else ISFEstimator.load("model")


def answers(model, x, y):
    return {
        "survival": model.predict_surv_df(x, times=TIMES, given=0.5),
        "hazard": model.predict_hazard(x, times=TIMES),
        "density": model.predict_density(x, times=TIMES),
        "incidence": model.predict_cif(x, times=TIMES),
        "mass": model.predict_pmf(x),
        "median": model.predict_quantile(x),
        "mean": model.predict_rmst(x, 8),
        "risk": model.predict_risk(x, np.linspace(1, 8, len(x)), cause=1),
        "path": model.predict_surv_path(x[:3], [0, 1, 2]),
        "draws": model.sample(x, 2, seed=0)[0],
        "likelihood": model.log_likelihood(x, y),
    }


def assert_same(found, expected):
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=2e-3, atol=1e-5, err_msg=name)


def test_the_pretend_device_keeps_a_gpus_rules():
    with second_device(float64=False) as device:
        there = torch.arange(3.0).to(device)
        there[1:] *= 2
        assert there.cpu().tolist() == [0, 2, 4]
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(3)
        with pytest.raises(TypeError, match="float64"):
            there.double()
        with pytest.raises(TypeError, match="numpy"):
            there.numpy()


@pytest.mark.parametrize("net", ["vanilla", "tabular", "paper"])
def test_fit_and_every_prediction(device, competing, net):
    x, y = competing
    nets = {
        "vanilla": lambda: mlp(3),
        "tabular": lambda: isf.TabularEncoder(3, embedded=2),
        "paper": lambda: ISFNet.paper(3, causes=2),
    }
    model = trained(nets[net](), x, y, device, callbacks=[isf.AverageWeights(), isf.KeepBest()])
    assert model.net.bias.device == device
    assert_same(answers(model, x, y), answers(on_the_cpu(model), x, y))


def test_training_takes_the_same_steps(device, data):
    x, *y = data
    net = mlp(3)
    here, there = (
        trained(copy.deepcopy(net), x, tuple(y), where, shuffle=False) for where in ("cpu", device)
    )
    np.testing.assert_allclose(there.log.to_pandas(), here.log.to_pandas(), rtol=1e-3)


def test_tensors_come_back_on_the_device(device, competing):
    x, y = competing
    model = trained(mlp(3), x, y, device)
    there = torch.tensor(x).to(device)
    tensors = [
        model.predict(there),
        model.predict_surv(there),
        model.interpolate(2).predict_quantile(there),
        model.log_likelihood(there, y),
        *model.sample(there),
        model.survival_module(TIMES)(there.requires_grad_()),
    ]
    assert {tensor.device for tensor in tensors} == {device}
    assert model.predict_surv(there, to_cpu=True).is_cpu
    tensors[-1].sum().backward()
    assert there.grad.any()


def test_device_tensors_serve_wherever_arrays_do(device, competing):
    x, y = competing
    durations, events = y.lower, y.cause > 0
    model = trained(mlp(3), x, y, device)

    def results(put):
        rows = put(x)
        first = isf.right_censored(put(durations), put(events))
        labtrans = ISF.label_transform(model.duration_index)
        target = tuple(put(part) for part in labtrans.transform(y))
        scores = isf.EvalSurv(model.predict_surv_df(rows), put(durations), put(events), "km")
        by_cause = isf.EvalCompeting(model.predict_cif(rows, times=TIMES), put(np.array(TIMES)), y)
        contrast = model, rows, 0, (0, 1), put(np.array(TIMES[:2]))
        return {
            "baseline": isf.marginal_baseline(target, put(labtrans.cuts), 2),
            "loss": model.score_in_batches(rows, target)["loss"],
            "Brier": scores.brier_score(put(np.array(TIMES[:2]))),
            "concordance": by_cause.concordance_td(1),
            "report": evaluation.validate(
                model, rows, y, 4, cause=1, weights=put(0.5 + events)
            ).scores,
            "chunks": evaluation.score_in_chunks(model, rows, first, TIMES[:2]),
            "ratio": diagnostics.hazard_ratio(*contrast),
            "difference": diagnostics.survival_difference(*contrast),
            "hazard": diagnostics.hazard_curve(model, rows, TIMES[:2]),
            "importance": diagnostics.importance(model, rows, y).sort_index(),
            "partial": diagnostics.partial_effect(model, rows, 0, 4),
            "gain": diagnostics.compare_likelihood(model, model, rows, y),
            "check": diagnostics.predictive_check(model, rows, y, n=20, seed=0).curves.to_numpy(
                float
            ),
        }

    def as_float32(array):
        return array.astype("float32") if array.dtype == float else np.array(array)

    assert_same(results(lambda a: torch.tensor(as_float32(a)).to(device)), results(as_float32))


def test_batches_of_any_kind_are_moved(device, data, rng):
    tokens = {"input_ids": rng.integers(20, size=(300, 6)), "attention_mask": np.ones((300, 6))}
    packed = pack_sequence(torch.randn(300, 4, 2), enforce_sorted=False)
    for encoder, input in (Text, tokens), (History, packed):
        model = trained(encoder(), input, data[1:], device)
        found = model.predict_surv_df(input, batch_size=100)
        model.set_device("cpu")
        np.testing.assert_allclose(found, model.predict_surv_df(input), atol=1e-4)


def test_the_estimator(device, competing, rng):
    x, y = competing
    table = pd.DataFrame(x).assign(site=pd.Categorical(rng.integers(35, size=len(x))))
    model = ISFEstimator(n_splits=2, max_epochs=3, device=device, verbose=False).fit(table, y)
    assert model.net.weights.device == device

    def results(model):
        return answers(model, table, y) | {
            "band": model.predict_surv_band(table[:5], TIMES),
            "effect": diagnostics.hazard_ratio(model, table[:20], 0, (0, 1), TIMES[:2]),
            "score": model.score(table, y),
        }

    found = results(model)
    assert_same(found, results(on_the_cpu(model)))
    assert_same(found, results(pickle.loads(pickle.dumps(model))))


def test_a_study_uses_the_default_device(device, data):
    x, *y = data
    results = study.compare(["ISF"], x[:100], (y[0][:100], y[1][:100]), folds=2, verbose=False)
    assert results.c_td.notna().all(), results.error


def test_cuda_is_seeded_before_it_starts(monkeypatch):
    seeds = []
    torch.manual_seed(5)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    with seeded(7):
        assert seeds == [7]
    assert seeds == [7, 5]
