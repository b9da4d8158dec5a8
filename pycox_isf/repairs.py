"""Make pycox's integrated scores work on SciPy 1.14 and later, which dropped `simps`."""

from types import SimpleNamespace

import scipy.integrate
from pycox.evaluation import admin, ipcw


def restore_simps() -> None:
    """Give the two pycox modules that call it a stand-in; SciPy itself is left alone."""
    if not hasattr(scipy.integrate, "simps"):
        integrate = SimpleNamespace(simps=lambda y, x: scipy.integrate.simpson(y, x=x))
        admin.scipy = ipcw.scipy = SimpleNamespace(integrate=integrate)
