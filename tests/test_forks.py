"""A forked child works, whatever its parent's threads were doing."""

import os
import subprocess
import sys

import pytest

from .helpers import ROOT

PROGRAM = """
import multiprocessing, threading, pycox.evaluation, torch
from pycox_isf import EvalSurv, ISFEstimator
from tests.helpers import simulated

x, durations, events = simulated(3000)
started, done = threading.Event(), threading.Event()

def fit():
    return ISFEstimator(n_splits=1, max_epochs=2, verbose=False).fit(x, (durations, events))

def keep_fitting():
    while not done.is_set():
        started.set()
        fit()

def child():
    surv = fit().predict_surv_df(x)
    for kind in EvalSurv, pycox.evaluation.EvalSurv:
        scores = kind(surv, durations, events, "km", durations + events)
        print(scores.brier_score(surv.index.values[99:101]).size, flush=True)
    print(scores.brier_score_admin(surv.index.values[99:101]).size, flush=True)

torch.set_num_threads(2)
fit().predict_surv(x)
threading.Thread(target=keep_fitting).start()
started.wait()
done.wait(0.1)
process = multiprocessing.get_context("fork").Process(target=child)
process.start()
done.set()
process.join(100)
process.kill()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_child_forked_during_a_threaded_fit_fits_and_scores():
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["2"] * 3, done.stderr
