"""Check a fitted model against its data and against another model, and read its effects.

They take a fitted model of ours, pycox, scikit-survival or lifelines, but `treatment_effect` fits
its own.
"""

from .drivers import importance, partial_effect
from .effects import hazard_curve, hazard_ratio, survival_difference
from .likelihoods import Difference, compare_likelihood
from .replicates import PredictiveCheck, predictive_check
from .shapley import shap_values
from .treatment import treatment_effect

__all__ = [
    "Difference",
    "PredictiveCheck",
    "compare_likelihood",
    "hazard_curve",
    "hazard_ratio",
    "importance",
    "partial_effect",
    "predictive_check",
    "shap_values",
    "survival_difference",
    "treatment_effect",
]
