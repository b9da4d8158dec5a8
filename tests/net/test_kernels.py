import copy
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks import literal
from pycox_isf import ISF, ISFNet, MLPHead, TimeCode
from pycox_isf._utils import threads
from pycox_isf.net import kernels
from pycox_isf.net.kernels import reference

from ..helpers import build

SHAPES = [(1, 1, 3), (7, 3, 5), (5, 41, 33), (67, 19, 130), (3, 2, 3, 4), (4, 21, 9, 33)]


def operands(shape, norm, scale=1.0):
    """`shape` is (rows, nodes, width), perhaps after a number of members."""
    *members, n, nodes, width = shape
    shapes = [(*members, length, width) for length in (n, nodes, n)] + [(width,)] * 2 * norm
    return [(scale * torch.randn(shape)).requires_grad_() for shape in shapes]


def assert_close(found, expected, tolerance=1e-4):
    assert (found - expected).abs().max() <= tolerance * expected.abs().max() + 1e-9


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(kernels.cpu, "PARALLEL_FROM", 1000)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("scale", [1, 4])
@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_kernel_matches_reference_inside_the_window(shape, norm, scale):
    check_against_reference(shape, norm, scale, "cpu")


def check_against_reference(shape, norm, scale, device):
    inputs = operands(shape, norm, scale)
    *rows, nodes, _ = shape
    window = torch.randint(nodes + 2, (*rows, 2)).sort().values
    window[0] = torch.tensor([0, nodes])
    inside = (torch.arange(nodes) >= window[..., :1]) & (torch.arange(nodes) < window[..., 1:])
    found = kernels.pair_logits(*(x.to(device) for x in inputs), window=window.to(device))
    assert "PairLogits" in found.grad_fn.name()
    found = found.cpu()
    expected = kernels.pair_logits(*(x.double() for x in inputs)) * inside
    assert_close(found, expected)
    grad = torch.randn_like(found)
    gradients = [torch.autograd.grad(out, inputs, grad.to(out)) for out in (found, expected)]
    for ours, theirs in zip(*gradients, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("rows", "cells", "width", "norm"),
    [(1, 1, 3, True), (13, 7, 5, False), (33, 50, 37, True), (31, 400, 256, "paper")],
)
def test_loss_and_gradients_match_the_papers_equations(rows, cells, width, norm):
    head, code = MLPHead(width, width + 2, norm), TimeCode(None, 10_000)
    net = ISFNet(nn.Linear(4, width), width, head, code, gain=1)
    net = ISFNet.paper(4, dropout=0) if norm == "paper" else net
    x, durations = torch.randn(rows, 4), torch.rand(rows) * cells
    events = torch.arange(rows) % 3 != 1
    grid = {"epsilon": 1, "t_max": cells, "censoring": "cell_start"}
    model, target = build(4, (durations, events), net=net, **grid)

    found = model.compute_metrics((x, target))["loss"]
    exact = copy.deepcopy(net).double()
    expected = literal.loss(exact, x.double(), durations, events)
    assert_close(found, expected)
    (found + expected).backward()
    for ours, theirs in zip(net.parameters(), exact.parameters(), strict=True):
        if theirs.grad is not None:  # The paper has no heaps.
            assert_close(ours.grad, theirs.grad)
    assert_close(
        model.predict_surv(x, times=model.duration_index), literal.survival(exact, x.double())
    )


@pytest.mark.parametrize("norm", [False, True])
def test_second_derivatives(norm):
    inputs = operands((4, 5, 6), norm)

    def curvature(inputs):
        out = kernels.pair_logits(*inputs).square().sum()
        (first,) = torch.autograd.grad(out, inputs[0], create_graph=True)
        return torch.autograd.grad(first.square().sum(), inputs[1])[0]

    assert_close(curvature(inputs), curvature([x.double() for x in inputs]), 1e-3)


def test_members_are_independent_of_each_other():
    inputs = [x.double() for x in operands((3, 11, 5, 6), False)]
    alone = [kernels.pair_logits(*own) for own in zip(*inputs, strict=True)]
    torch.testing.assert_close(kernels.pair_logits(*inputs), torch.stack(alone))


def test_chunks_change_neither_values_nor_gradients(monkeypatch):
    inputs = [x.double() for x in operands((11, 5, 6), True)]
    whole = reference.pair_logits(*inputs)
    monkeypatch.setitem(reference.CHUNK_ELEMENTS, "cpu", 100)
    chunked = reference.pair_logits(*inputs)
    torch.testing.assert_close(chunked, whole)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (chunked, whole)))


@pytest.mark.parametrize("norm", [False, True])
def test_nan_is_not_swallowed(norm):
    inputs = [x.detach() for x in operands((2, 3, 40), norm)]
    inputs[0][1, 7] = torch.nan
    assert kernels.pair_logits(*inputs).isnan().all(1).tolist() == [False, True]


def test_a_custom_head_gives_what_the_stock_head_gives():
    stock = ISFNet(nn.Linear(3, 8), 8)
    custom = ISFNet(
        stock.encoder, 8, nn.Sequential(stock.head.hazard.first, nn.ReLU(), stock.head.hazard.last)
    )
    x = torch.randn(5, 3)
    curves = [ISF(net, duration_index=[0, 1, 3]).predict_surv(x) for net in (stock, custom)]
    torch.testing.assert_close(*curves)


@pytest.mark.usefixtures("two_threads")
def test_python_threads_share_a_model(model, data):
    expected = model.predict_surv(data[0])
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(model.predict_surv, [data[0]] * 32):
            np.testing.assert_allclose(found, expected, atol=1e-6)
    assert model.net.training


@pytest.mark.parametrize("openmp", [True, False])
def test_every_part_runs_once_and_errors_reach_the_caller(openmp, monkeypatch):
    if not openmp:
        monkeypatch.setattr(threads, "_on_torchs_threads", None)
    done = []
    threads.in_parts(done.append, 3)
    assert sorted(done) == [0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        threads.in_parts(lambda part: 1 / (part - 1), 2)


def _predict_in_child(model, x):
    torch.set_num_threads(1)  # As a DataLoader worker does.
    return model.predict_surv(x)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_predicts_after_the_parent_used_threads(model, data):
    expected = model.predict_surv(data[0])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(_predict_in_child, (model, data[0])).get(60)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_fresh_process_with_nowhere_to_cache():
    program = """
import sys, torch
from pycox_isf.net import kernels
assert not {"sksurv", "matplotlib"} & set(sys.modules)
assert kernels.loops.relu_forward.stats.cache_path is None
torch.set_num_threads(3)
ones = torch.ones(200, 200)
print(kernels.pair_logits(ones, ones, ones).unique().item(), torch.get_num_threads())
"""
    # This locator serves notebook cells only, so numba finds no folder, as in a read-only install.
    env = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["400.0", "3"], done.stderr
