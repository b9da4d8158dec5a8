"""SHAP values for a raw table."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._utils import validation
from .._utils.seeding import seeded
from .._utils.types import Table
from ..data.frames import as_pandas
from ..evaluation.adapters import Model, as_predictor
from .what_if import Outlook

if TYPE_CHECKING:
    import shap

BACKGROUND_ROWS = 50


def shap_values(
    model: Model,
    X: Table,
    horizon: float,
    background: Table,
    *,
    cause: int | None = None,
    seed: int = 0,
) -> "shap.Explanation":  # noqa: UP037 - `help` would evaluate it.
    """Divide each subject's risk among the columns. It needs the `shap` package.

    Arguments:
        model: a fitted model of any library.
        X: the subjects to explain, with any text, categories and gaps.
        horizon: the time by which the event counts.
        background: rows to compare with, such as the training table; up to 50 are drawn.
        cause: one of the competing causes; by default any.
        seed: decides those draws, and SHAP's own.

    Returns:
        An explanation, as `shap.plots` take it.
    """
    import shap

    at = validation.one_time(horizon, "horizon")
    outlook = Outlook(as_predictor(model), cause)
    named = isinstance(as_pandas(X), pd.DataFrame)
    explained, others = (
        pd.DataFrame(as_pandas(part) if named else validation.as_array(part))
        for part in (X, background)
    )
    others = others.sample(min(len(others), BACKGROUND_ROWS), random_state=seed)
    cells = pd.concat([explained, others[explained.columns]], ignore_index=True)
    # SHAP compares cells as numbers, so it is given each one's row in place of its value.
    rows = np.indices(cells.shape, float)[0]

    def risk(rows: np.ndarray) -> np.ndarray:
        columns = zip(cells.items(), rows.T.astype(int), strict=True)
        table = pd.DataFrame({name: column.array.take(own) for (name, column), own in columns})
        return outlook.risk(outlook.curves(table if named else table.to_numpy(), at))[:, 0]

    with seeded(seed):
        explainer = shap.KernelExplainer(risk, rows[len(explained) :])
        values = explainer.shap_values(rows[: len(explained)], l1_reg=False, silent=True)
    data = explained.to_numpy(object, na_value=np.nan)
    return shap.Explanation(
        values,
        base_values=np.full(len(values), explainer.expected_value),
        data=data,
        display_data=np.vectorize(_shown, [object])(data),
        feature_names=[str(name).replace("$", r"\$") for name in explained],
    )


def _shown(value: object) -> object:
    """SHAP's plots strip a label's last zeros, unless a space follows them."""
    return value.replace("$", r"\$") + " " if isinstance(value, str) else value
