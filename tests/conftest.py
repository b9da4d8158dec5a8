import pytest
import torch

from . import helpers


@pytest.fixture(autouse=True)
def _seeded_in_an_empty_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data():
    return helpers.simulated(300)


@pytest.fixture
def model(data):
    x, durations, events = data
    model, target = helpers.build(3, (durations, events))
    model.fit(x, target, 64, 3, verbose=False)
    return model
