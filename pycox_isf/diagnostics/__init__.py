"""Check a fitted model against its data and against another model, and read its effects.

Every function takes any model that the adapter reads: ours, pycox's or scikit-survival's.
"""

from .effects import hazard_curve, hazard_ratio, survival_difference
from .goodness_of_fit import Difference, PredictiveCheck, compare_likelihood, predictive_check

__all__ = [
    "Difference",
    "PredictiveCheck",
    "compare_likelihood",
    "hazard_curve",
    "hazard_ratio",
    "predictive_check",
    "survival_difference",
]
