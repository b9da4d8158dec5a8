"""Each subject's chance of the treatment, from a blend of scikit-learn's classifiers."""

import numpy as np
from scipy.optimize import nnls
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

MAX_STEPS = 1000


def propensities(
    x: np.ndarray,
    treated: np.ndarray,
    folds: list[tuple[np.ndarray, np.ndarray]],
    model: BaseEstimator | None,
) -> np.ndarray:
    """Out of fold. Without a `model`, candidates are weighted by least squares (super learner)."""
    candidates = _candidates() if model is None else [model]
    chances = np.column_stack(
        [
            cross_val_predict(c, x, treated, cv=folds, method="predict_proba")[:, 1]
            for c in candidates
        ]
    )
    weights, _ = nnls(np.vstack([chances, 1 - chances]), np.r_[treated, ~treated].astype(float))
    return chances @ weights / weights.sum()


def _candidates() -> list[BaseEstimator]:
    return [
        DummyClassifier(),  # Right in a randomised trial.
        LogisticRegression(max_iter=MAX_STEPS),
        make_pipeline(SplineTransformer(n_knots=4), LogisticRegression(max_iter=MAX_STEPS)),
        HistGradientBoostingClassifier(max_depth=3, max_iter=50, random_state=0),
    ]
