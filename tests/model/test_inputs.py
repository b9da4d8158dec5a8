import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
import torchtuples as tt
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from pycox_isf import ISF

from ..helpers import build


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def mapped(x):
    np.save("x.npy", x.astype("float64"))
    return np.load("x.npy", mmap_mode="r")


FORMS = {
    "float64": lambda x: x.astype("float64"),
    "whole numbers": lambda x: x.astype(int),
    "frame": lambda x: pd.DataFrame(x, index=np.arange(len(x))[::-1] + 5, columns=list("abc")),
    "mixed frame": lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "Float64", 2: object}),
    "list": lambda x: x.tolist(),
    "list of rows": list,
    "reversed view": lambda x: x[::-1].copy()[::-1],
    "column order": np.asfortranarray,
    "read-only": read_only,
    "memory map": mapped,
    "tensor": lambda x: torch.tensor(x).double(),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_clean_result(data, form):
    def curves(x):
        torch.manual_seed(0)
        model, target = build(3, data[1:])
        model.fit(x, target, 128, verbose=False, val_data=(x, target))
        return model.predict_surv_df(x)

    x = (3 * data[0]).round()
    pd.testing.assert_frame_equal(curves(FORMS[form](x)), curves(x))


def test_columns_are_matched_by_name(data):
    frame = pd.DataFrame(data[0], columns=["a", "b", 3])
    model, target = build(3, data[1:])
    model.fit(frame, target, verbose=False)
    shuffled = frame.assign(extra="text").iloc[:, ::-1]
    np.testing.assert_array_equal(model.predict_surv(shuffled), model.predict_surv(frame))
    for several in [shuffled], iter([shuffled]):
        np.testing.assert_array_equal(model.predict_surv(several), model.predict_surv(frame))
    with pytest.raises(ValueError, match="loader was made from columns"):
        model.predict_surv(model.make_dataloader(frame.iloc[:, ::-1], 64, False))
    with pytest.raises(ValueError, match="loader was made from columns"):
        model.fit_dataloader(model.make_dataloader((frame.iloc[:, ::-1], target), 64, False))
    model.save_net("net")
    np.testing.assert_array_equal(ISF("net").predict_surv((shuffled,)), model.predict_surv(frame))
    assert model.score_in_batches(shuffled, target) == model.score_in_batches(frame, target)
    with pytest.raises(ValueError, match=r"\['b'\]"):
        model.predict_surv(frame.drop(columns="b"))


def test_bad_features_are_named(model, data):
    frame, target = pd.DataFrame(data[0], columns=list("abc")), build(3, data[1:])[1]
    with pytest.raises(TypeError, match=r"\['b'\] are not numeric"):
        model.predict_surv(frame.assign(b="x"))
    frame.loc[17, "c"] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*row 17 \(column=c\)"):
        model.fit(frame, target)
    with pytest.raises(ValueError, match="NaN"):
        model.fit_dataloader(tt.make_dataloader((frame.to_numpy(copy=True), target), 64, False))


def test_tuples_and_embeddings(data):
    codes = pd.DataFrame({"sign": (data[0][:, 0] > 0).astype("int8")})
    net = tt.practical.MixedInputMLP(2, [2], [4], [16], 32)
    model, target = build(3, data[1:], net=net)
    x = data[0][:, 1:], codes
    model.fit(x, target, 64, 15, verbose=False)
    risk = model.predict_risk(x)
    assert risk[codes.sign == 1].mean() > risk[codes.sign == 0].mean() + 0.1
    loader = DataLoader(TensorDataset(torch.tensor(x[0]), torch.tensor(codes.to_numpy())), 7)
    np.testing.assert_allclose(model.predict_surv(loader), model.predict_surv(x), atol=1e-6)


def test_images_in_a_loader_with_workers(data):
    images = torch.randn(300, 1, 6, 6)
    net = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(32, 32))
    model, target = build(3, data[1:], net=net)
    rows = list(zip(images, zip(*target, strict=True), strict=True))
    log = model.fit_dataloader(DataLoader(rows, 64, True), 5, verbose=False)
    assert log.to_pandas().train_loss.iloc[-1] < log.to_pandas().train_loss.iloc[0]
    expected = model.predict_surv(images.numpy())
    np.testing.assert_allclose(model.predict_surv(DataLoader(images, 50)), expected, atol=1e-6)
    np.testing.assert_allclose(model.predict_surv(images, num_workers=1), expected, atol=1e-6)


def test_a_float64_net(data):
    model, target = build(3, data[1:], net=nn.Linear(3, 32).double())
    model.fit(data[0], target, verbose=False)
    assert model.predict(data[0]).dtype == np.float64


def test_an_iterable_loader_trains(data):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return (tt.tuplefy(data[0], target).iloc[i : i + 50] for i in range(0, 300, 50))

    model, target = build(3, data[1:])
    loader = DataLoader(Stream(), batch_size=None)
    log = model.fit_dataloader(loader, 8, verbose=False, val_dataloader=loader).to_pandas()
    assert log.val_loss.iloc[-1] < log.val_loss.iloc[0] - 0.05


def test_a_memory_map_is_not_read_whole(data):
    np.save("big.npy", np.resize(data[0], (200_000, 3)).astype("float64"))
    x = np.load("big.npy", mmap_mode="r")
    model, target = build(3, tuple(np.resize(column, len(x)) for column in data[1:]))
    model.fit(x, target, 2048, verbose=False)
    tracemalloc.start()
    model.fit(x, target, 2048, verbose=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_masks_and_ragged_batches_reach_the_encoder_whole(data):
    class Bags(nn.EmbeddingBag):
        def forward(self, offsets, mask, tokens):
            return super().forward(tokens, offsets).masked_fill(mask[:, None], 0)

    model, _ = build(3, data[1:], net=Bags(9, 32))
    batch = torch.tensor([0, 400]), torch.tensor([False, True]), torch.randint(9, (9000,))
    expected = model.survival_module([2.0])(*batch).detach()
    np.testing.assert_allclose(model.predict_surv(iter([batch]), times=2), expected, atol=1e-6)
