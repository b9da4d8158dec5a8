"""Gaussian priors on the coefficients, whose variances are learned from the data.

Each family of terms has a variance, and each column has a heavy-tailed scale within it. So a column
that plainly matters is hardly shrunk, while the others are shrunk together.
"""

import numpy as np

from .terms import OF_VALUES, Family, Terms

# Where learning starts. Each goes on to count as one coefficient's worth of evidence.
USUAL = {
    Family.BASELINE: 0.1,
    Family.LINEAR: 0.25,
    Family.COMPONENTS: 0.05,
    Family.NORMAL: 0.05,
    Family.SMOOTH: 0.03,
    Family.JOINT: 0.03,
    Family.DRIFT: 0.01,
    Family.FADE: 0.02,
    Family.ONSET: 0.05,
    Family.LEVELS: 0.05,
}
BY_COLUMN = [*OF_VALUES, Family.COMPONENTS, Family.LEVELS]
THINNING = 0.7  # The more columns there are, the less each is expected to do: by this power.
TAIL_DEGREES = 2.0
INTERCEPT_VARIANCE = 25.0


class Prior:
    """One cause's, for a table of so many `columns` and `components`."""

    def __init__(self, columns: int, components: int) -> None:
        self.usual = np.array([USUAL[family] for family in Family])
        self.usual[OF_VALUES] /= columns**THINNING
        self.variances = self.usual
        self.scales = np.ones((len(Family), columns + components))

    def of(self, terms: Terms) -> np.ndarray:
        """Each coefficient's variance."""
        variances = self.variances[terms.family] * self.scales[terms]
        variances[0] = INTERCEPT_VARIANCE
        return variances

    def learn(self, terms: Terms, mode: np.ndarray, uncertainty: np.ndarray) -> None:
        """MacKay's update: the coefficients' squares, over how many of them the data determine."""
        cells = np.ravel_multi_index(terms, self.scales.shape)

        def by_cell(values: np.ndarray) -> np.ndarray:
            """Sums without the intercept."""
            return np.bincount(cells[1:], values[1:], self.scales.size).reshape(self.scales.shape)

        determined = by_cell((1 - uncertainty / self.of(terms)).clip(0))
        squares = by_cell(mode**2)
        self.variances = ((squares / self.scales).sum(1) + self.usual) / (determined.sum(1) + 1)
        own = (squares / self.variances[:, None] + TAIL_DEGREES) / (determined + TAIL_DEGREES)
        self.scales[BY_COLUMN] = own[BY_COLUMN]
