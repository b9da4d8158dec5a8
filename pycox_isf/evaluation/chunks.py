"""Scores for more subjects than there is room to hold curves for."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pandas as pd
import torch

from .._utils import validation
from .._utils.types import Inputs, Vector
from ..data.frames import as_pandas
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.trees import row_count, take
from ..data.weights import read_scored
from .cohort import Cohort
from .concordance import Concordance
from .curve_frames import check_curves, from_entry
from .curve_scores import CurveScores, log_loss, time_average
from .horizon_scores import squared_error

CHUNK_VALUES = 2**23


class GivesFrames(Protocol):
    def predict_surv_df(self, input: Inputs, /) -> pd.DataFrame: ...


def score_in_chunks(
    model: GivesFrames, input: Inputs, y: OutcomesLike, time_grid: Vector
) -> pd.Series:
    """EvalSurv's three main scores, with only one chunk's curves in memory at a time.

    Arguments:
        model: anything with `predict_surv_df`; it is asked twice for each chunk.
        input: the subjects' features.
        y: their outcomes, as EvalSurv takes them.
        time_grid: the times over which scores are integrated.

    Returns:
        `concordance_td`, `integrated_brier_score` and `integrated_nbll`.
    """
    validation.same_order(input, y)
    input = as_pandas(input)
    outcomes, weights = read_scored(Outcomes.read(y), None)
    outcomes.require_single_status("score_in_chunks")
    validation.same_length(input=row_count(input), y=outcomes)
    times = validation.numbers(time_grid, "time_grid")
    index = model.predict_surv_df(take(input, slice(2))).index.to_numpy(float)
    cohort = Cohort(outcomes.tied_to(index), torch.from_numpy(weights))
    size = max(1, CHUNK_VALUES // len(index))

    def chunks() -> Iterator[CurveScores]:
        for first in range(0, len(outcomes), size):
            frame = model.predict_surv_df(take(input, slice(first, first + size)))
            check_curves(frame, min(size, len(outcomes) - first))
            surv = frame.to_numpy()
            surv = from_entry(surv, surv, index, cohort.y.origin)
            yield CurveScores(cohort, index, surv, first=first)

    own = []
    sums = np.zeros((2, 2, len(times)))
    for chunk in chunks():
        own.append(chunk.own)
        sums += [chunk.loss_sums(loss, times).numpy() for loss in (squared_error, log_loss)]
    pairs = Concordance(cohort, chunk.row_of, np.concatenate(own), "adj_antolini")
    for chunk in chunks():
        pairs.add(chunk.spared, chunk.first)
    brier, nbll = (time_average(pd.Series(total / weight, times)) for total, weight in sums)
    return pd.Series(
        {"concordance_td": pairs.value(), "integrated_brier_score": brier, "integrated_nbll": nbll}
    )
