import io
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torchtuples as tt
from torch import nn

from pycox_isf import ISF, ISFNet, MLPHead, TabularEncoder, TimeCode
from pycox_isf.model import storage

from ..helpers import SAVED, build, mlp


class Own(nn.Linear):
    pass


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    "net",
    [
        lambda: mlp(3, dropout=[0.1, 0], activation=nn.ELU, output_activation=nn.Tanh()),
        lambda: mlp(np.int64(3), batch_norm=False, output_bias=False).double(),
        lambda: ISFNet.paper(3),
    ],
)
def test_known_nets_need_nothing(data, net):
    model, target = build(3, data[1:], net=net())
    model.fit(data[0], target, verbose=False)
    model.save("model")
    random_state = torch.get_rng_state()
    loaded = ISF.load("model", device="cpu")
    assert torch.get_rng_state().equal(random_state)
    assert repr(loaded.net) == repr(model.net)
    assert loaded.predict_surv_df(data[0]).equals(model.predict_surv_df(data[0]))


def test_a_custom_encoder_is_passed_in(data):
    model, _ = build(3, data[1:], net=ISFNet(Own(3, 5), 5))
    model.save("model")
    with pytest.raises(ValueError, match="your own Own.*`net=`"):
        ISF.load("model")
    with pytest.raises(ValueError, match="not built like"):
        ISF.load("model", Own(4, 5))
    loaded = ISF.load("model", Own(3, 5), device="cpu")
    assert loaded.predict_surv_df(data[0]).equals(model.predict_surv_df(data[0]))


def test_format_1_opens_for_ever():
    model = ISF.load(SAVED / "isf-1.pt")
    expected = np.loadtxt(SAVED / "isf-1.txt")
    np.testing.assert_allclose(model.predict_surv(np.eye(3), times=[1, 5, 9]), expected, atol=1e-5)
    assert model.net.feature_names == ["a", "b", "c"]


def test_a_failed_save_leaves_the_earlier_file(model, monkeypatch):
    def full_disk(_, file):
        file.write(b"half")
        raise OSError("full")

    model.save("model")
    before = Path("model").read_bytes()
    monkeypatch.setattr(torch, "save", full_disk)
    with pytest.raises(OSError, match="full"):
        model.save("model")
    assert os.listdir() == ["model"]
    assert Path("model").read_bytes() == before


def test_bad_files(model, monkeypatch):
    model.save("good")
    whole = Path("good").read_bytes()
    weights = model.net.head.hazard.first.weight.detach().numpy().tobytes()
    Path("truncated").write_bytes(whole[: len(whole) // 2])
    Path("damaged").write_bytes(whole.replace(weights, weights[::-1]))
    Path("pickle").write_bytes(pickle.dumps(Payload()))
    torch.save(Payload(), "code")
    model.save_model_weights("weights")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 99)
        model.save("newer")
    messages = {"pickle": "not written by", "code": "not written by", "weights": "Bare weights"}
    for name in "truncated", "damaged", "newer", *messages:
        with pytest.raises(ValueError, match=messages.get(name, f"{name}.*{name}")):
            ISF.load(name)
    with pytest.raises(pickle.UnpicklingError):
        model.load_net("code")
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", ["net", "model_weights"])
@pytest.mark.parametrize("plain_optimizer", [False, True])
def test_pycoxs_round_trips_keep_the_grid_and_train_on(model, data, kind, plain_optimizer):
    getattr(model, f"save_{kind}")("file")
    net = mlp(3)
    other = ISF(net, torch.optim.Adam(net.parameters()) if plain_optimizer else tt.optim.Adam())
    other.set_device("cpu")
    getattr(other, f"load_{kind}")("file")
    assert other.predict_surv_df(data[0]).equals(model.predict_surv_df(data[0]))
    other.fit(data[0], build(3, data[1:])[1], verbose=False)
    pairs = zip(other.net.parameters(), model.net.parameters(), strict=True)
    assert all((a != b).any() for a, b in pairs if b is not model.net.head.heaps)


def tabular_net():
    encoder = TabularEncoder(3, 8, hidden=[8], embedded=2, frequencies=2)
    head, code = MLPHead(8, 6, norm=True, causes=2), TimeCode(5.0, 20.0)
    return ISFNet(encoder, 8, head, code, gain=0.5, baseline=torch.zeros(2, 129), causes=2)


def trusted(path):
    model = ISF(mlp(3), device="cpu")
    model.load_net(path, weights_only=False)
    return model


def with_weights(net, path):
    model = ISF(net, device="cpu")
    model.load_model_weights(path)
    return model


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "open_file"),
    [
        ("vanilla-net", ISF),
        ("tabular-net", ISF),
        ("tabular-net", trusted),
        ("tabular", ISF.load),
        ("vanilla-weights", lambda path: with_weights(tt.practical.MLPVanilla(3, [8], 32), path)),
        ("tabular-weights", lambda path: with_weights(tabular_net(), path)),
    ],
)
def test_every_kind_of_file_gives_its_stored_curves(name, open_file, version):
    model = open_file(SAVED / f"{name}-{version}.pt")
    expected = np.loadtxt(SAVED / f"{name.split('-')[0]}-{version}.txt")
    found = model.predict_cif(np.eye(3), times=[1, 5, 9])
    np.testing.assert_allclose(found.reshape(-1, 3), expected, atol=1e-5)


def test_an_old_model_has_the_tail_too():
    model = ISF.load(SAVED / "isf-1.pt")
    end = model.duration_index[-1]
    steps = np.diff(model.predict_cumulative_hazard(np.eye(3), times=[0.9 * end, end, 1.1 * end]))
    np.testing.assert_allclose(steps[:, 1], steps[:, 0], rtol=1e-4)


def test_weights_keep_the_columns_names(data):
    frame = pd.DataFrame(data[0], columns=["a", "b", "ü"])
    model, target = build(3, data[1:])
    model.fit(frame, target, verbose=False)
    model.save_model_weights("weights")
    other = with_weights(mlp(3), "weights")
    assert other.predict_surv_df(frame.iloc[:, ::-1]).equals(model.predict_surv_df(frame))


def test_a_file_object_loads_and_an_instance_does_not(model, data):
    model.save("model")
    loaded = ISF.load(io.BytesIO(Path("model").read_bytes()))
    assert loaded.predict_surv_df(data[0]).equals(model.predict_surv_df(data[0]))
    with pytest.raises(TypeError, match=r"model = ISF.load\(path\)"):
        model.load("model")


def test_a_failed_save_names_the_users_path(model):
    with pytest.raises(FileNotFoundError, match="absent/model.pt"):
        model.save("absent/model.pt")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["net"]["head"]["hazard"].update(hidden=10**9), "larger layers"),
        (lambda file: file["net"]["head"].update(width=10**9), "larger layers"),
        (lambda file: file["weights"].update(x=torch.ones(1).expand(10**11)), "larger tensors"),
        (lambda file: file["net"]["head"].update(novel=1), "novel.*Upgrade"),
        (lambda file: file["net"]["head"].update(type="Novel"), "Novel.*Upgrade"),
        (lambda file: file.update(novel=1), "novel.*Upgrade"),
    ],
)
def test_a_file_that_this_release_cannot_have_written(model, change, message):
    model.save("model")
    contents = torch.load("model")
    change(contents)
    torch.save(contents, "model")
    with pytest.raises(ValueError, match=message):
        ISF.load("model")


def test_old_weights_with_a_shared_baseline_and_a_time_code_of_ones_own():
    net = tabular_net()
    net.head.time_code.register_buffer("phase", torch.zeros(1))
    state = torch.load(SAVED / "tabular-weights-2.pt")
    state |= {"baseline": state["baseline"][0], "time_code.phase": torch.ones(1)}
    net.load_state_dict(state)
    assert net.head.baseline.equal(state["baseline"].expand(2, -1))
    assert net.head.time_code.phase == 1
