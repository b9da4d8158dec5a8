"""Two repairs to pycox's scores, which our users call directly."""

from types import SimpleNamespace

import numba
import scipy.integrate
from pycox.evaluation import admin, ipcw

from .forks import in_child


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
