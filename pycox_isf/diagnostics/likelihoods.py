"""Which of two models describes held-out rows better."""

from typing import NamedTuple

import numpy as np

from .._utils import validation
from .._utils.types import Inputs, Vector
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.trees import row_count
from ..data.weights import read_scored
from ..evaluation.adapters import Model, as_predictor
from ..evaluation.binned import BINS, Bins, per_subject
from ..evaluation.influence import Units, differentiating


class Difference(NamedTuple):
    estimate: float
    standard_error: float


@differentiating()
def compare_likelihood(
    first: Model,
    second: Model,
    X: Inputs,
    y: OutcomesLike,
    *,
    bins: Vector = BINS,
    X_second: Inputs | None = None,
    weights: Vector | None = None,
) -> Difference:
    """How much likelier held-out rows are under one model than under another.

    Both are reduced to a constant hazard in each of the same bins, and rows are censored at the
    last edge unless an interval reaches over it.

    Arguments:
        first, second: fitted models of any library.
        X: the rows' features.
        y: their outcomes, of any kind.
        bins: the edges, or a number of event-time quantiles up to the 95th centile of follow-up.
        X_second: the features as `second` takes them, if that differs.
        weights: sampling or importance weights, on any scale.

    Returns:
        The `estimate` of first's mean log-likelihood per subject minus second's, and its
        `standard_error`.
    """
    validation.same_order(X, X_second, y, weights)
    outcomes, totals = read_scored(Outcomes.read(y), weights)
    validation.same_length(X=row_count(X), y=outcomes)
    if np.ndim(bins):
        shared = Bins.at(outcomes, validation.rising_times(np.union1d(0, bins)))
    else:
        shared = Bins.lay(outcomes, count=validation.count(bins, "bins"))
    own, others = (
        shared.log_likelihood(shared.read(as_predictor(model), features).steps)
        for model, features in [(first, X), (second, X if X_second is None else X_second)]
    )
    units = Units(outcomes, totals)
    gain = units.estimate(per_subject(own - others, units.weights, outcomes))
    return Difference(float(gain.value), float(gain.error))
