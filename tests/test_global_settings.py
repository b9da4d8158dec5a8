"""The package neither changes torch's global settings, nor assumes them."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sksurv.linear_model import CoxPHSurvivalAnalysis
from torch.utils.serialization import config

from pycox_isf import ISF, EvalSurv, diagnostics, evaluation, study
from pycox_isf._utils.seeding import seeded

from .helpers import build, estimate, mlp


def run(program):
    env = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    done = subprocess.run(
        [sys.executable, "-c", program], env=env, capture_output=True, timeout=200
    )
    assert done.returncode == 0, done.stderr.decode()


def test_a_fit_leaves_torchs_linear_algebra_right():
    """`torch.set_num_threads` cannot be undone, and breaks MKL's batched inverse."""
    run("""
import numpy as np, torch, torchtuples as tt
from pycox_isf import ISF, ISFEstimator
before = torch.__config__.parallel_info()
x, y = torch.randn(200, 3), (np.arange(1.0, 201), np.ones(200))
model = ISF(tt.practical.MLPVanilla(3, [8], 32), device="cpu")
model.fit(x, ISF.label_transform().fit_transform(y))
ISFEstimator().fit(x, y)
assert torch.__config__.parallel_info() == before
a = torch.randn(4, 300, 300, dtype=torch.float64) + 30 * torch.eye(300)
assert (torch.linalg.inv(a) @ a - torch.eye(300)).abs().max() < 1e-9
""")


def test_it_imports_where_pycox_cannot_make_its_folder():
    run("""
import os, pathlib
os.environ.pop("PYCOX_DATA_DIR", None)
mkdir = pathlib.Path.mkdir
def guarded(path, *args, **kwargs):
    if "pycox" in path.parts:
        raise PermissionError(path)
    mkdir(path, *args, **kwargs)
pathlib.Path.mkdir = guarded
import pycox_isf, pycox
assert pycox.datasets.metabric.path.parent.is_dir() and pycox.models.CoxPH
assert "PYCOX_DATA_DIR" not in os.environ
""")


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    # The meta device holds no values, so any tensor that lands there fails.
    "default device": lambda: torch.device("cuda" if torch.cuda.is_available() else "meta"),
    "default type": lambda: default_dtype(torch.float64),
    "no gradients": torch.no_grad,
    "no checksums": lambda: config.patch({"save.compute_crc32": False}),
    "memory maps": lambda: config.patch({"load.mmap": True}),
    "frames from scikit-learn": lambda: sklearn.config_context(transform_output="pandas"),
    "routing": lambda: sklearn.config_context(enable_metadata_routing=True),
}


def everything(data, setting):
    x, *y = data
    y = tuple(y)
    table = pd.DataFrame(x).assign(arm=np.arange(300) % 2, site=pd.Categorical(np.arange(300) % 40))
    torch.manual_seed(0)
    model, _ = build(3, y, net=mlp(3, dropout=0))
    with setting():
        target = ISF.label_transform().fit_transform(y)
        model.fit(x, target, 300, 2, verbose=False, val_data=(x, target))
        estimator = pickle.loads(pickle.dumps(estimate(table, y)))
        estimator.save("estimator")
        estimator = estimator.__class__.load("estimator")
        cox = CoxPHSurvivalAnalysis(1)
        found = [
            model.interpolate(2).predict_surv(x, times=[1, 4]),
            model.predict_surv_path(x[:2], [0, 1]),
            EvalSurv(model.predict_surv_df(x), y).concordance_td(),
            estimator.predict_surv_band(table, [1, 4]),
            evaluation.validate(estimator, table, y, 4).scores,
            diagnostics.hazard_ratio(estimator, table, "arm", (0, 1), [0, 4]),
            diagnostics.treatment_effect(cox, table.to_numpy(float), y, 3, (0, 1), 4, folds=2),
            study.compare("Cox", x, y, folds=2, verbose=False).ibs,
        ]
        model.save("model")
        model.save_net("net")
    if setting is not SETTINGS["default device"]:
        with setting():
            found += [m.predict_surv(x) for m in (ISF.load("model"), ISF("net"))]
    return found


@pytest.mark.parametrize("name", SETTINGS)
def test_results_do_not_depend_on(name, data):
    for found, expected in zip(
        everything(data, SETTINGS[name]), everything(data, nullcontext), strict=False
    ):
        np.testing.assert_allclose(found, expected, rtol=0.02, atol=2e-3)


def test_apples_gpu_is_seeded_and_restored(monkeypatch):
    calls = []
    mps = SimpleNamespace(manual_seed=calls.append, set_rng_state=calls.append, get_rng_state=list)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "mps", mps)
    with seeded(7):
        assert calls == [7]
    assert calls == [7, []]
