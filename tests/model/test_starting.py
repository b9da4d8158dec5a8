import pickle

import numpy as np
import pytest
import torch
import torchtuples as tt
from torch.utils.data import DataLoader

from pycox_isf import ISF, marginal_baseline

from ..helpers import build, mlp


def rows_of(x, target):
    return list(zip(x, zip(*target, strict=True), strict=True))


def test_the_grid_comes_with_the_target_and_may_be_relabelled(data):
    labtrans = ISF.label_transform(10)
    rows = tt.tuplefy(data[0], labtrans.fit_transform(*data[1:]))
    model = ISF(mlp(3))
    with pytest.raises(ValueError, match="no longer knows its grid"):
        model.fit(data[0], tuple(map(torch.tensor, rows[1])))
    model.fit(*pickle.loads(pickle.dumps(rows.iloc[data[1] > 1])), verbose=False)
    np.testing.assert_array_equal(model.duration_index, labtrans.cuts)
    in_years = model.predict_surv(data[0])
    model.duration_index = 12 * labtrans.cuts
    np.testing.assert_allclose(model.predict_surv(data[0]), in_years, atol=1e-6)
    with pytest.raises(ValueError, match="trained on 10 cuts"):
        model.duration_index = [0, 1]


@pytest.mark.parametrize(
    "route",
    [
        lambda model, own, other: model.fit(*other),
        lambda model, own, other: model.fit(*other, num_workers=1),
        lambda model, own, other: model.fit(*own, val_data=other),
        lambda model, own, other: model.lr_finder(*other),
        lambda model, own, other: model.score_in_batches(*other),
        lambda model, own, other: model.compute_metrics(other),
        lambda model, own, other: model.fit_dataloader([other]),
        lambda model, own, other: model.fit_dataloader(iter([other])),
        lambda model, own, other: model.fit_dataloader(tt.make_dataloader(other, 64, True)),
        lambda model, own, other: model.fit_dataloader(DataLoader(rows_of(*other), 64)),
        lambda model, own, other: marginal_baseline(other[1], model.duration_index),
    ],
)
def test_a_target_from_another_grid_is_refused(data, route):
    x, durations, events = data
    model, target = build(3, (durations, events), 10)
    model.fit(x, target, verbose=False)
    _, longer = build(3, (2 * durations, events), 10)
    with pytest.raises(ValueError, match="another grid"):
        route(model, (x, target), (x, longer))


@pytest.mark.parametrize(
    "loader",
    [
        lambda rows: tt.make_dataloader(rows, 50, False),
        lambda rows: iter(ISF.make_dataloader(rows, 50, False)),
    ],
)
def test_every_loader_starts_from_the_same_hazard_and_loses_no_batch(data, loader):
    def trained(loader):
        torch.manual_seed(0)
        model, target = build(3, data[1:])
        model.fit_dataloader(loader((data[0], target)), verbose=False)
        return model.predict_surv(data[0])

    expected = trained(lambda rows: ISF.make_dataloader(rows, 50, False))
    np.testing.assert_allclose(trained(loader), expected, atol=1e-6)


def test_a_loaded_model_trains_on(model, data):
    model.save("model")
    loaded = ISF.load("model", optimizer=tt.optim.Adam(0.003))
    target = ISF.label_transform(loaded.duration_index).transform(*data[1:])
    loaded.fit(data[0], target, 64, 10, verbose=False)
    before, after = (m.log_likelihood(data[0], data[1:]).mean() for m in (model, loaded))
    assert after > before + 0.01
