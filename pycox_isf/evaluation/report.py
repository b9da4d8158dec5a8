"""The result of `validate`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from .assessments import Assessment

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as text, and displays as a table in Jupyter.

    Attributes:
        scores: a row per score, with its `estimate`, `low` and `high`.
        other: the report of a second model, if one was given.
        differences: these scores minus that model's, with paired intervals.
    """

    scores: pd.DataFrame
    other: Report | None
    differences: pd.DataFrame | None
    _caption: str
    _assessment: Assessment = field(compare=False)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """What `plot` draws: "calibration", "deciles", "over time", "groups" and "decisions"."""
        return self._assessment.tables

    def plot(self) -> "Figure":  # noqa: UP037 - `help` would evaluate it.
        """Calibration, AUC and Brier score over time, risk groups and the decision curve.

        Returns:
            The figure, with those panels that the outcomes allow.
        """
        from .report_plots import draw  # Importing pyplot takes time.

        return draw(self.tables, self.other.tables if self.other else {}, self._assessment.horizon)

    def __repr__(self) -> str:
        return f"{self._caption}\n{self._table().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{self._caption}</p>{self._table().to_html()}"

    def _table(self) -> pd.DataFrame:
        if self.other is None:
            return self.scores.round(3)
        parts = {"model": self.scores, "other": self.other.scores, "difference": self.differences}
        return pd.concat(parts, axis=1).round(3)
