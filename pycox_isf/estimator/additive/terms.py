"""What each of the additive hazard's coefficients belongs to."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...net.additive import TRENDS, Design
from ..views import View


class Family(IntEnum):
    BASELINE = 0
    LINEAR = 1
    COMPONENTS = 2  # Of the columns that a wide table has too many of.
    NORMAL = 3  # Linear in a number's normal score, as is the log of a log-normal one.
    SMOOTH = 4
    JOINT = 5
    DRIFT = 6
    FADE = 7  # The drift of the main effects as a whole.
    ONSET = 8  # An effect in the first stage alone.
    LEVELS = 9


OF_VALUES = [Family.LINEAR, Family.NORMAL, Family.SMOOTH, Family.DRIFT, Family.ONSET]


class Terms(NamedTuple):
    """Each coefficient's family, and its column; that is 0 where it belongs to no one column.

    A wide table's components count as further columns.
    """

    family: np.ndarray
    column: np.ndarray

    @classmethod
    def of(cls, design: Design, view: View, cosines: int) -> Terms:
        linear = view.value_columns
        components = view.columns + np.arange(view.components)
        ranked = linear[: view.ranked]
        smooth = ranked.repeat(cosines)
        joint = _shared(
            design.steady.shape[1] - sum(map(len, [linear, components, ranked, smooth]))
        )
        fading = _shared(design.drifting.shape[1] - view.detailed)
        runs = [
            (Family.BASELINE, _shared(len(design.waves))),
            (Family.LINEAR, linear),
            (Family.COMPONENTS, components),
            (Family.NORMAL, ranked),
            (Family.SMOOTH, smooth),
            (Family.JOINT, joint),
            *[(Family.DRIFT, linear[: view.detailed]), (Family.FADE, fading)] * TRENDS,
            (Family.ONSET, linear[: view.detailed]),
            (Family.FADE, fading),
            (Family.LEVELS, view.level_columns),
        ]
        family = np.concatenate([np.full(len(columns), kind) for kind, columns in runs])
        return cls(family, np.concatenate([columns for _, columns in runs]))


def _shared(count: int) -> np.ndarray:
    return np.zeros(count, int)
