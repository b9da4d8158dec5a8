"""Repairs to pycox's import, and to its scores, which our users call directly."""

import os
import tempfile
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import numba
import scipy.integrate

from .forks import in_child

try:
    import_module("pycox")
except OSError:  # It makes a folder for downloads inside itself, and the install is read-only.
    if "PYCOX_DATA_DIR" in os.environ:
        raise
    _downloads = tempfile.TemporaryDirectory()
    with patch.dict(os.environ, PYCOX_DATA_DIR=_downloads.name):
        import_module("pycox")

from pycox.evaluation import admin, ipcw


def patch_pycox() -> None:
    # The integrated scores call `simps`, which SciPy 1.14 dropped. SciPy itself is left alone.
    if not hasattr(scipy.integrate, "simps"):
        integrate = SimpleNamespace(simps=lambda y, x: scipy.integrate.simpson(y, x=x))
        admin.scipy = ipcw.scipy = SimpleNamespace(integrate=integrate)
    in_child(_score_on_one_thread)


def _score_on_one_thread() -> None:
    """numba kills a forked child that uses the thread pool which a fit in its parent started."""
    ipcw._inv_cens_scores = numba.njit(ipcw._inv_cens_scores.py_func)
    admin._admin_scores = numba.njit(admin._admin_scores.py_func)
