"""Scores for more subjects than there is room to hold curves for."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pandas as pd
from pycox.evaluation import ipcw

from .._utils import validation
from .._utils.types import Inputs, Vector
from ..data.frames import as_pandas
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.tensors import row_count, take
from .concordance import Concordance
from .curve_frames import check_curves, shared_curve
from .survival import EvalSurv, blocks, time_average

BLOCKS_PER_CHUNK = 4  # A call to the model costs more than a block of scoring.


class GivesFrames(Protocol):
    def predict_surv_df(self, input: Inputs, /) -> pd.DataFrame: ...


def score_in_chunks(
    model: GivesFrames, input: Inputs, y: OutcomesLike, time_grid: Vector
) -> pd.Series:
    """EvalSurv's three main scores, with only one chunk's curves in memory at a time.

    Arguments:
        model: anything with `predict_surv_df`; it is asked twice for each chunk.
        input: the subjects' features.
        y: their right-censored outcomes.
        time_grid: the times over which scores are integrated.

    Returns:
        `concordance_td`, `integrated_brier_score` and `integrated_nbll`.
    """
    validation.same_order(input, y)
    input = as_pandas(input)
    outcomes = Outcomes.read(y)
    durations, events = outcomes.durations_and_events("score_in_chunks")
    validation.same_length(input=row_count(input), y=durations)
    times = validation.numbers(time_grid, "time_grid")
    index = model.predict_surv_df(take(input, slice(2))).index
    values_each = max(len(index), len(times)) // BLOCKS_PER_CHUNK + 1

    def curves() -> Iterator[tuple[slice, np.ndarray]]:
        for block in blocks(len(events), values_each):
            surv = model.predict_surv_df(take(input, block))
            check_curves(surv, len(events[block]))
            yield block, surv.to_numpy()

    # Its curves are never read: it holds the outcomes, the times and the censoring estimate.
    whole = EvalSurv(shared_curve(pd.Series(1.0, index), len(events)), outcomes, censor_surv="km")
    rows = whole._duration_idx()
    own = np.empty(len(events))
    metrics = ipcw.brier_score, ipcw.binomial_log_likelihood
    sums = np.zeros((len(metrics), 2, len(times)))
    for block, surv in curves():
        own[block] = surv[rows[block], np.arange(surv.shape[1])]
        sums += [whole._sums(metric, times, surv, block) for metric in metrics]
    pairs = Concordance(whole.durations, events, rows, own)
    for block, surv in curves():
        pairs.add(surv, block)
    brier, bll = (time_average(pd.Series(total / weight, times)) for total, weight in sums)
    concordance = pairs.value("adj_antolini")
    return pd.Series(
        {"concordance_td": concordance, "integrated_brier_score": brier, "integrated_nbll": -bll}
    )
