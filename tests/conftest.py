import os

import numpy as np
import pytest
import torch

from . import helpers

# Triton reads this when it is first imported, which torch's optimisers may do.
os.environ["TRITON_INTERPRET"] = str(int(not torch.cuda.is_available()))
THREADS = torch.get_num_threads()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failing_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failing_skips((yield))


def failing_skips(report):
    """CI has everything but a GPU, so any other skip there is a test that went missing."""
    if report.skipped and os.environ.get("CI"):
        *_, reason = report.longrepr
        if "needs a GPU" not in reason:
            report.outcome = "failed"
            report.longrepr = f"Only a GPU test may be skipped under CI. {reason}"
    return report


@pytest.fixture(autouse=True)
def _seeded_in_an_empty_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    # pycox's numba code raises the count, and workers that share cores then spin.
    torch.set_num_threads(THREADS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data():
    return helpers.simulated(300)


@pytest.fixture
def model(data):
    x, durations, events = data
    model, target = helpers.build(3, (durations, events))
    model.fit(x, target, 64, 3, verbose=False)
    return model
