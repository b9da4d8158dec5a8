"""Scores for more subjects than there is room to hold curves for."""

from functools import partial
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
from .curve_scores import CurveScores, log_loss, rows_at, time_average
from .horizon_scores import squared_error

CHUNK_VALUES = 2**23


class GivesFrames(Protocol):
    def predict_surv_df(self, input: Inputs, /) -> pd.DataFrame: ...


def score_in_chunks(
    model: GivesFrames, input: Inputs, y: OutcomesLike, time_grid: Vector
) -> pd.Series:
    """EvalSurv's three main scores, with only one chunk's curves in memory at a time.

    Arguments:
        model: anything with `predict_surv_df`.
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
    order = np.argsort(outcomes.lower, kind="stable")
    outcomes = outcomes[order].tied_to(index)
    cohort = Cohort(outcomes, torch.from_numpy(weights[order]))
    pairs = Concordance(cohort, partial(rows_at, index), "adj_antolini")
    sums = np.zeros((2, 2, len(times)))
    size = max(1, CHUNK_VALUES // len(index))
    for first in range(0, len(order), size):
        rows = order[first : first + size]
        frame = model.predict_surv_df(take(input, rows))
        check_curves(frame, len(rows))
        surv = frame.to_numpy()
        chunk = CurveScores(
            cohort, index, from_entry(surv, surv, index, outcomes.origin), first=first
        )
        sums += [chunk.loss_sums(loss, times).numpy() for loss in (squared_error, log_loss)]
        pairs.add(chunk.spared, first)
    brier, nbll = (time_average(pd.Series(total / weight, times)) for total, weight in sums)
    return pd.Series(
        {"concordance_td": pairs.value(), "integrated_brier_score": brier, "integrated_nbll": nbll}
    )
