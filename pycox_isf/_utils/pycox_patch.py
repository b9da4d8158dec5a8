"""Make pycox's integrated scores work: they call `simps`, which SciPy 1.14 dropped."""

from types import SimpleNamespace

import scipy.integrate
from pycox.evaluation import admin, ipcw


def restore_simps() -> None:
    """Give the two pycox modules that call it a stand-in; SciPy itself is left alone."""
    if not hasattr(scipy.integrate, "simps"):
        integrate = SimpleNamespace(simps=lambda y, x: scipy.integrate.simpson(y, x=x))
        admin.scipy = ipcw.scipy = SimpleNamespace(integrate=integrate)
