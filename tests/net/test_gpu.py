"""The Triton kernel, on a GPU or else in Triton's interpreter; and the model on a GPU."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from pycox_isf import ISF, ISFLoss
from pycox_isf.hazard.target import Target
from pycox_isf.net import kernels

from ..helpers import ROOT, build
from .test_kernels import SHAPES, check_against_reference

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")


@pytest.fixture
def triton_kernel(monkeypatch):
    pytest.importorskip("triton")
    from pycox_isf.net.kernels import cuda

    monkeypatch.setattr(kernels, "_kernel_for", lambda x: None if x.itemsize == 8 else cuda)


@pytest.mark.usefixtures("triton_kernel")
@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_triton_matches_the_reference(shape, norm):
    check_against_reference(shape, norm, 1, DEVICE)


def test_triton_compiles_for_an_h100():
    if subprocess.run([sys.executable, "-c", "import triton"], capture_output=True).returncode:
        pytest.skip("needs triton")
    program = """
import itertools, triton
from triton.backends.compiler import GPUTarget
from pycox_isf.net.kernels.cuda import _pairs
kinds = ["*fp32"] * 4 + ["*i64"] + ["*fp32"] * 3 + ["i32"] * 3 + ["fp32"] + ["constexpr"] * 5
for flags in itertools.product([False, True], repeat=2):
    constants = dict(zip(_pairs.arg_names[-5:], [*flags, 16, 16, 256]))
    source = triton.compiler.ASTSource(_pairs, dict(zip(_pairs.arg_names, kinds)), constants)
    print(len(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]) > 0)
"""
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": os.getcwd()}
    done = subprocess.run([sys.executable, "-c", program], env=env, cwd=ROOT, capture_output=True)
    assert done.stdout.split() == [b"True"] * 4, done.stderr.decode()


def test_autocast_stays_close(data):
    model, target = build(3, data[1:])
    model.set_device(DEVICE)
    exact = model.compute_metrics((data[0], target))["loss"]
    with torch.autocast(DEVICE, torch.bfloat16):
        rough = model.compute_metrics((data[0], target))["loss"]
    rough.backward()
    assert rough.dtype == torch.float32
    assert rough.item() == pytest.approx(exact.item(), rel=0.01)
    assert all(p.grad.isfinite().all() for p in model.net.parameters())


def test_a_step_reads_no_value_back_from_the_device(data):
    # Meta tensors hold no values, so anything that would synchronise raises.
    model, target = build(3, data[1:])
    x, bounds, events = (torch.tensor(part, device="meta") for part in (data[0], *target))
    net = model.net.to("meta")
    ISFLoss()(net(x, window=Target(bounds, events).window), bounds, events).backward()
    assert net.bias.grad.is_meta


@needs_gpu
@pytest.mark.parametrize("triton", ["0", "1"])
def test_a_model_trained_on_a_gpu_loads_on_a_cpu(data, triton, monkeypatch):
    monkeypatch.setenv("PYCOX_ISF_TRITON", triton)
    model, target = build(3, data[1:])
    model.set_device("cuda")
    model.fit(data[0], target, 64, 5, verbose=False, val_data=(data[0], target))
    model.save("model")
    loaded = ISF.load("model", device="cpu")
    for method in "predict_surv", "predict_hazard", "predict_quantile", "predict_risk":
        found, expected = (getattr(m, method)(data[0]) for m in (loaded, model))
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
