import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from pycox_isf import ISF
from pycox_isf.distributed import DistributedISF

from ..helpers import ROOT, mlp
from . import ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")


def torchrun(task):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        *launch,
        "-m",
        "tests.distributed.ranks",
        task,
    ]
    env = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=180
    )


def test_two_ranks_train_as_one_process_does():
    done = torchrun("train")
    assert done.returncode == 0, done.stderr
    assert [name for name in os.listdir() if not name.endswith(".npz")] == ["model0"]
    alone = {"same": ranks.same_rows(ISF), "loaders": ranks.loaders(ISF)}
    assert alone["same"].log.epoch < 60
    for name in "same", "loaders", "own":
        with np.load(f"{name}0.npz") as first, np.load(f"{name}1.npz") as second:
            np.testing.assert_equal(dict(first), dict(second))
            for key, expected in ranks.result(alone[name]).items() if name in alone else []:
                np.testing.assert_allclose(first[key], expected, atol=1e-4)
    with np.load("kinds1.npz") as spread:
        for name in ranks.KINDS:
            np.testing.assert_allclose(spread[name], ranks.of_kind(ISF, name), atol=1e-5)


def test_a_rank_that_dies_ends_the_job():
    done = torchrun("die")
    assert done.returncode != 0
    assert "exitcode  : 7" in done.stderr


def test_without_torchrun():
    with pytest.raises(RuntimeError, match="torchrun"):
        DistributedISF(mlp(3))
