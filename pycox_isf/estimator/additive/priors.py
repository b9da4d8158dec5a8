"""Gaussian priors on the coefficients, whose variances are learned from the data.

Each family of terms has a variance, and each group has a heavy-tailed scale within it. So a column
that plainly matters is hardly shrunk, while the others are shrunk together.
"""

import numpy as np

from .interactions import MAX_PRODUCTS
from .terms import OF_VALUES, Family, Terms

# Where learning starts. Each goes on to count as one coefficient's worth of evidence.
USUAL = {
    Family.BASELINE: 0.1,
    Family.LINEAR: 0.25,
    Family.COMPONENTS: 0.5,
    Family.NORMAL: 0.05,
    Family.SMOOTH: 0.03,
    Family.STEPS: 0.005,
    Family.PRODUCTS: 0.003,
    Family.JOINT: 0.03,
    Family.DRIFT: 0.01,
    Family.FADE: 0.02,
    Family.ONSET: 0.05,
    Family.HEAPS: 0.05,
    Family.LEVELS: 0.05,
}
HEAVY_TAILED = [*OF_VALUES, Family.BASELINE, Family.PRODUCTS, Family.LEVELS]
THINNING = 0.7  # The more columns there are, the less each is expected to do: by this power.
TAIL_DEGREES = 2.0
# Families whose effects the rows may be too few to detect.
NON_LINEAR = [Family.SMOOTH, Family.STEPS, Family.PRODUCTS, Family.JOINT]
INFLATION = 1.5
INTERCEPT_VARIANCE = 25.0


class Prior:
    """One cause's, for a table of so many `columns`."""

    def __init__(self, columns: int) -> None:
        self.usual = np.array([USUAL[family] for family in Family])
        self.usual[OF_VALUES] /= columns**THINNING
        self.usual[Family.PRODUCTS] /= columns ** (2 * THINNING)
        self.variances = self.usual
        self.degrees = np.ones(len(Family))
        self.scales = np.ones((len(Family), max(columns, MAX_PRODUCTS)))

    def of(self, terms: Terms) -> np.ndarray:
        """Each coefficient's variance."""
        variances = self.variances[terms.family] * self.scales[terms]
        variances[0] = INTERCEPT_VARIANCE
        return variances

    def inflation(self, terms: Terms) -> np.ndarray:
        """For each coefficient, about the posterior mean of its variance over the learned one.

        The fewer coefficients the rows determine, the larger a variance they cannot rule out.
        """
        factors = np.ones(len(Family))
        factors[NON_LINEAR] = 1 + INFLATION / self.degrees[NON_LINEAR]
        return factors[terms.family]

    def learn(self, terms: Terms, mode: np.ndarray, uncertainty: np.ndarray) -> None:
        """MacKay's update: the coefficients' squares, over how many of them the data determine."""
        cells = np.ravel_multi_index(terms, self.scales.shape)

        def by_cell(values: np.ndarray) -> np.ndarray:
            """Sums without the intercept."""
            return np.bincount(cells[1:], values[1:], self.scales.size).reshape(self.scales.shape)

        determined = by_cell((1 - uncertainty / self.of(terms)).clip(0))
        squares = by_cell(mode**2)
        self.variances = ((squares / self.scales).sum(1) + self.usual) / (determined.sum(1) + 1)
        self.degrees = determined.sum(1) + 1
        own = (squares / self.variances[:, None] + TAIL_DEGREES) / (determined + TAIL_DEGREES)
        self.scales[HEAVY_TAILED] = own[HEAVY_TAILED]
