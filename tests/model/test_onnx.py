"""ONNX Runtime gives the models' own curves."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

from pycox_isf import ISF, ISFEstimator, ISFNet, competing_risks

from ..helpers import ROOT, SAVED, build, estimate, mlp
from .test_batches import History, Text, fitted

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*beyond follow-up", "ignore:Column .* (has a level|ran)"
)

TIMES = [0, 0.3, 2, 7.5, 14, 40]  # The last lies in the tail.

SERVER = """
import pickle, sys
sys.modules["torch"] = sys.modules["pycox_isf"] = None
import onnxruntime
outputs = onnxruntime.InferenceSession("model.onnx").run(None, pickle.load(sys.stdin.buffer))
pickle.dump(outputs, sys.stdout.buffer)
"""


def exported(model, **options):
    model.export_onnx("model.onnx", TIMES, **options)
    onnx.checker.check_model("model.onnx", full_check=True)
    return onnxruntime.InferenceSession("model.onnx")


def columns_for(session, table):
    kinds = {"tensor(string)": object, "tensor(double)": float}
    return {c.name: table[c.name].to_numpy(kinds[c.type]) for c in session.get_inputs()}


def assert_same_curves(outputs, model, input):
    expected = [model.predict_surv(input, times=TIMES, numpy=True)]
    if model.net.causes > 1:
        expected.append(np.moveaxis(model.predict_cif(input, times=TIMES), -1, 0))
    for found, own in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(found, own, atol=1e-4, rtol=0, equal_nan=False)


def test_an_estimator_takes_its_raw_columns_without_torch(data, rng):
    x, durations, events = data
    table = pd.DataFrame(
        {
            "age (years)": np.where(rng.random(300) < 0.1, np.nan, 60 + 10 * x[:, 0]),
            "survival": x[:, 1] > 0,  # A name that the graph would like for itself.
            "grade": pd.cut(x[:, 0], [-2, 0, 1, 9], labels=["low", "Mid ", "très"]).astype(object),
            "site": pd.Categorical(rng.integers(35, size=300)),
            "linear": np.exp(3 * x[:, 1].astype(float)),
            "constant": "same",
        }
    )
    model = estimate(table, competing_risks(durations, events * rng.integers(1, 3, 300)))
    session = exported(model)
    assert json.loads(session.get_modelmeta().custom_metadata_map["times"]) == TIMES
    assert [c.name for c in session.get_inputs()] == list(table.columns[:-1])
    assert [c.name for c in session.get_outputs()] == ["survival_", "incidence"]
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()

    new = table.astype({"site": object, "survival": object})
    new.loc[:5, "grade"] = ["unseen", None, " mid ", "LOW", "", np.nan]
    new.loc[3:6, "site"] = [99, 2.0, None, "7"]
    new.loc[4:6, ["linear", "survival"]] = [[np.nan, np.nan], [1e30, True], [-5, False]]
    feed = pickle.dumps(columns_for(session, new))
    served = subprocess.run([sys.executable, "-c", SERVER], input=feed, capture_output=True)
    assert not served.returncode, served.stderr.decode()
    assert_same_curves(pickle.loads(served.stdout), model, new)
    blank = new[4:5].assign(grade="  ")
    assert_same_curves(session.run(None, columns_for(session, blank)), model, blank)


@pytest.mark.parametrize("kind", ["one number", "one category"])
def test_an_estimator_with_one_kind_of_column(data, kind):
    x = data[0][:, 0]
    table = pd.DataFrame({"x": x if kind == "one number" else np.where(x > 0, "a", "b")})
    model = estimate(table, data[1:])
    session = exported(model)
    assert_same_curves(session.run(None, columns_for(session, table)), model, table)


@pytest.mark.parametrize("paper", [False, True])
def test_a_loaded_isf_needs_no_example(data, rng, paper):
    x, durations, events = data
    table = pd.DataFrame(x, columns=list("abc"))
    y = competing_risks(durations, events * rng.integers(1, 2 + paper, 300))
    model, target = build(3, y, 20, net=ISFNet.paper(3, causes=2) if paper else None)
    model.fit(table, target, 64, 2, verbose=False)
    model.save("model")
    session = exported(ISF.load("model"))
    assert json.loads(session.get_modelmeta().custom_metadata_map["columns"]) == list("abc")
    for rows in x[:1], x:
        assert_same_curves(session.run(None, {"input": rows}), model, rows)


def test_an_encoder_of_ones_own_keeps_its_names_and_any_length(data, rng):
    def tokens(rows, length):
        ids = rng.integers(20, size=(rows, length))
        return {"attention_mask": np.sign(ids), "input_ids": ids}

    model = fitted(Text, tokens(300, 6) | {"age": np.ones(300)}, data[1:])
    target = ISF.label_transform(model.duration_index).transform(data[1:])
    model.fit(tokens(300, 6), target, verbose=False)  # The graph follows the last fit.
    longer = tokens(5, 11)
    assert_same_curves(exported(model).run(None, longer), model, longer)
    assert model.net.training
    assert all(weights.requires_grad for weights in model.net.parameters())
    with pytest.raises(ValueError, match="example="):
        ISF(model.net).export_onnx("other.onnx", TIMES)
    session = exported(ISF(model.net), example=tokens(1, 4))
    assert_same_curves(session.run(None, longer), model, longer)


def test_a_float64_net_on_counts_takes_float32(data, rng):
    counts = rng.poisson(2, (300, 3))
    model = fitted(lambda: mlp(3).double(), counts, data[1:])
    outputs = exported(model).run(None, {"input": counts.astype("float32")})
    assert_same_curves(outputs, model, counts)


def test_a_packed_sequence_is_refused_with_the_remedy(data):
    model = fitted(History, pack_sequence(torch.randn(300, 4, 2)), data[1:])
    with pytest.raises(TypeError, match="padded"):
        model.export_onnx("model.onnx", TIMES)


def test_an_estimator_of_format_1_exports():
    model = ISFEstimator.load(SAVED / "estimator-1.pt")
    session = exported(model)
    table = pd.DataFrame({"age": [40, np.nan, 75], "arm": ["a", "b", "new"]})
    assert_same_curves(session.run(None, columns_for(session, table)), model, table)
