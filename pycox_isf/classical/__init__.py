"""Bayesian proportional-hazards models, as yardsticks. NumPyro samples, and ArviZ checks.

The hazard is `h0(t) exp(x . beta)`. Columns are standardised and time is measured in typical event
times inside, so that the weak priors suit any units; results are on the user's scales.
"""

from importlib.util import find_spec

if not all(map(find_spec, ["numpyro", "arviz_stats"])):
    raise ImportError(
        'pycox_isf.classical needs the bayes extra. In the repository, run: pip install ".[bayes]"'
    )

from .models import ExponentialPH, PiecewisePH, WeibullPH

__all__ = ["ExponentialPH", "PiecewisePH", "WeibullPH"]
