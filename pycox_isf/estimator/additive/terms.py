"""What each of the additive hazard's coefficients belongs to."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..views import View
from .basis import Basis

TRENDS = 2  # The waves that follow the constant; then come the onset and the heaps.


class Family(IntEnum):
    BASELINE = 0
    LINEAR = 1
    COMPONENTS = 2  # Of the columns that a wide table has too many of.
    NORMAL = 3  # Linear in a number's normal score, as is the log of a log-normal one.
    SMOOTH = 4
    STEPS = 5  # One for each value of a number that has few.
    PRODUCTS = 6
    JOINT = 7
    DRIFT = 8
    ONSET = 9
    HEAPS = 10
    FADE = 11  # Any change in time of the main effects as a whole.
    LEVELS = 12


OF_VALUES = [
    *(Family.LINEAR, Family.NORMAL, Family.SMOOTH, Family.STEPS),
    *(Family.DRIFT, Family.ONSET, Family.HEAPS),
]


class Terms(NamedTuple):
    """Each coefficient's family, and its group: those of one group share a scale.

    A group is a column, a pair of columns for a product, or one of the baseline's waves.
    """

    family: np.ndarray
    group: np.ndarray

    @classmethod
    def of(cls, basis: Basis, view: View) -> Terms:
        linear = view.value_columns
        ranked = linear[: view.ranked]
        _, pairs = np.unique(view.factor_columns[basis.pairs.numpy()], axis=1, return_inverse=True)
        fading = _shared(len(basis.main_effects))
        heaps = basis.drifts - TRENDS - 1
        drifts = [Family.DRIFT] * TRENDS + [Family.ONSET] + [Family.HEAPS] * heaps
        runs = [
            (Family.BASELINE, np.arange(len(basis.waves))),
            (Family.LINEAR, linear),
            (Family.COMPONENTS, _shared(view.components)),
            (Family.NORMAL, ranked),
            (Family.SMOOTH, ranked.repeat(basis.cosines)),
            (Family.STEPS, ranked[basis.stepped.numpy()]),
            (Family.PRODUCTS, pairs),
            (Family.JOINT, _shared(basis.whitener.shape[1])),
        ]
        for drift in drifts:
            runs += [(drift, linear[: view.detailed]), (Family.FADE, fading)]
        runs.append((Family.LEVELS, view.level_columns))
        family = np.concatenate([np.full(len(groups), kind) for kind, groups in runs])
        return cls(family, np.concatenate([groups for _, groups in runs]))


def _shared(count: int) -> np.ndarray:
    return np.zeros(count, int)
