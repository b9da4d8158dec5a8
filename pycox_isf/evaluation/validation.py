"""Validate a model in one call."""

import numpy as np
import pandas as pd
from scipy import special

from .._utils import validation
from .._utils.types import Inputs, Vector
from ..data.frames import as_pandas
from ..data.outcomes import Outcomes, OutcomesLike
from ..data.ties import tie_to
from ..data.trees import row_count
from ..data.weights import read_scored
from .adapters import Model, as_predictor, as_ranker
from .assessments import Assessment, OfHazards, OfRanking, OfRisks, predicted_risks
from .censoring import Censoring
from .cohort import Cohort
from .influence import BELOW_ONE, PLAIN, POSITIVE, SHARE, Estimate, Units, differentiating
from .report import Report

FEWEST_EVENTS = 10  # For an interval to hold its level; and as many subjects without one.
FEWEST_FOR_CURVE = 40  # Events, for the intervals of `slope` and `ici`.
METHODS = {"horizon": "at the horizon", "cox": "by Cox's model"}
TIMES = 20  # Up to the horizon.
CURVE_TERMS = 2  # In effect: its three coefficients weigh unequally in the distance.
LIMITS = ["estimate", "low", "high"]
SCALES = {
    "harrell_c": SHARE,
    "uno_c": SHARE,
    "auc": SHARE,
    "brier": POSITIVE,
    "ipa": BELOW_ONE,
    "observed_expected": POSITIVE,
}


@differentiating()
def validate(
    model: Model,
    X: Inputs,
    y: OutcomesLike,
    horizon: float,
    cause: int | None = None,
    *,
    other: Model | None = None,
    X_other: Inputs | None = None,
    weights: Vector | None = None,
    groups: Vector | None = None,
    censoring: Censoring | None = None,
    level: float = 0.95,
    calibration: str = "horizon",
) -> Report:
    """Discrimination, calibration and overall accuracy on rows that the model has not seen.

    It follows McLernon et al. (2023) and, for competing risks, van Geloven et al. (2022).

    Arguments:
        model: a fitted model of ours, pycox, scikit-survival or lifelines. One that gives only a
            risk score gets the first three scores.
        X: the subjects' features.
        y: their outcomes, of any kind. With delayed entry, all concerns those who are event-free
            at the first entry.
        horizon: the time by which the event counts. Between two visits or whole units of time, the
            earlier one is taken.
        cause: one of the competing causes; by default the first event of any.
        other: a second model, for paired differences.
        X_other: the features as `other` takes them, if that differs.
        weights: sampling or importance weights, on any scale.
        groups: a label shared by rows that depend on each other, which widens the intervals.
        censoring: by default, Kaplan-Meier's estimate on these rows.
        level: the intervals' coverage.
        calibration: "horizon" takes `slope` and `ici` from the status at the horizon. "cox" takes
            them from a Cox model, as McLernon et al. do, which assumes proportional hazards.

    Returns:
        A report with `scores`: `harrell_c`, `uno_c`, `auc`, `brier`, `ipa`, `observed_expected`,
        `slope` and `ici`. Intervals and start-stop rows get `likelihood_gain` (per subject, over
        no covariates) and `observed_expected`. With too few events, limits are NaN.
    """
    validation.same_order(X, X_other, y, weights, groups)
    outcomes, totals = read_scored(Outcomes.read(y), weights)
    validation.central_interval(level)
    validation.choice(calibration, "calibration", tuple(METHODS))
    by_cox = calibration == "cox"
    if by_cox:
        outcomes.require_status("Cox's calibration")
        if cause is not None and (outcomes.happened & ~outcomes.of_cause(cause)).any():
            raise ValueError("Cox's calibration ignores competing events. Leave `calibration` out.")
    if censoring is not None:
        outcomes.require_status("A `censoring` estimate")
    models = [(model, X)]
    if other is not None:
        models.append((other, X if X_other is None else X_other))
    for _, features in models:
        validation.same_length(X=row_count(features), y=outcomes)

    units = Units(outcomes, totals, groups)
    cohort = Cohort(outcomes, units.weights, cause, censoring)
    horizon = _checked_horizon(horizon, cohort)
    assessments = [
        _assess(m, as_pandas(x), cohort, units, horizon, level, by_cox) for m, x in models
    ]
    estimates = [
        {name: units.estimate(score) for name, score in assessment.scores().items()}
        for assessment in assessments
    ]

    cases = outcomes.of_cause(cause) & (outcomes.upper <= horizon)
    caption = (
        f"{outcomes.counts.sum():,} rows, with {outcomes.counts @ cases:,} events"
        f"{f' of cause {cause}' if cause else ''} by time {horizon:g}; {100 * level:g}% intervals"
    )
    if "slope" in estimates[0] | estimates[-1]:
        caption += f"; slope and ici {METHODS[calibration]}"
    unsure, reason = _without_limits(cases, cohort, units, horizon)
    caption += reason

    def shown(limits: dict[str, np.ndarray]) -> pd.DataFrame:
        table = pd.DataFrame(limits, LIMITS).T
        table.loc[table.index.isin(unsure), LIMITS[1:]] = np.nan
        return table

    scores = [shown(_limits(found, level)) for found in estimates]
    if other is None:
        return Report(scores[0], None, None, caption, assessments[0])
    mine, theirs = estimates
    paired = {name: (mine[name] - theirs[name]).interval(level) for name in mine if name in theirs}
    second = Report(scores[1], None, None, caption, assessments[1])
    return Report(scores[0], second, shown(paired), caption, assessments[0])


def _without_limits(
    cases: np.ndarray, cohort: Cohort, units: Units, horizon: float
) -> tuple[list[str], str]:
    """The scores whose normal intervals would not hold, and a sentence that says why."""
    y = cohort.y
    known = (y.lower >= horizon) | y.happened
    scores = [*SCALES, "slope", "ici", "likelihood_gain"]
    all_but_harrells = [name for name in scores if name != "harrell_c"]
    sides = [
        (cases, "events", FEWEST_EVENTS, scores),
        (known & ~cases, "subjects without one", FEWEST_EVENTS, all_but_harrells),
        (cases, "events", FEWEST_FOR_CURVE, ["slope", "ici"] * y.has_status),
    ]
    for rows, what, needed, unsure in sides:
        if unsure and (size := round(units.effective_size(rows), 1)) < needed:
            return unsure, (
                f". Limits are NaN: too few {what} for an interval to hold (in effect {size:g} "
                f"independent ones, of {needed} needed)"
            )
    return [], ""


def _checked_horizon(horizon: float, cohort: Cohort) -> float:
    y = cohort.y
    cause = cohort.cause
    if cause is not None:
        validation.count(cause, "cause")
    asked = tie_to(validation.one_time(horizon, "horizon"), np.unique(y.last_seen))
    if asked > y.last_seen.max():
        raise ValueError(
            f"Follow-up ends at {y.last_seen.max():g}, before time {horizon:g}. Give an earlier "
            "`horizon`, in the outcomes' unit of time."
        )
    known = cohort.last_known(asked).item()
    if known <= y.origin or not (y.of_cause(cause) & (y.upper <= known)).any():
        raise ValueError(
            f"No event{f' of cause {cause}' if cause else ''} occurs by time {horizon:g}, or no "
            "time has passed. Give a later `horizon`, in the outcomes' unit of time."
        )
    return known


def _assess(
    model: Model,
    X: Inputs,
    cohort: Cohort,
    units: Units,
    horizon: float,
    level: float,
    by_cox: bool,
) -> Assessment:
    y = cohort.y
    if not y.has_status:
        return OfHazards(cohort, horizon, as_predictor(model), X)
    if not cohort.status(np.array([horizon])).weights.isfinite().all():
        raise ValueError(
            f"At time {horizon:g}, the chance of being under observation is 0. Give another "
            "`horizon`, or estimate censoring on rows that are followed for as long."
        )
    if ranker := as_ranker(model):
        return OfRanking(cohort, ranker(X), horizon)
    predictor = as_predictor(model)
    origin = y.origin
    known = cohort.last_known(np.linspace(origin, horizon, TIMES + 1))
    times = np.unique(known[known > origin])
    risks = predicted_risks(predictor, X, times, origin, cohort.cause)
    return OfRisks(cohort, risks[-1], horizon, times, risks, units, level, by_cox)


def _limits(estimates: dict[str, Estimate], level: float) -> dict[str, np.ndarray]:
    limits = {name: own.interval(level, SCALES.get(name, PLAIN)) for name, own in estimates.items()}
    if "ici" in limits:
        limits["ici"][1] = _least_distance(estimates["ici"], level)
    return limits


def _least_distance(distance: Estimate, level: float) -> float:
    """Noise alone puts a fitted curve some way from the diagonal, as a chi variable."""
    _, high = validation.central_interval(level)
    with np.errstate(all="ignore"):
        squared = (distance.value / distance.error) ** 2
    if not special.chdtr(CURVE_TERMS, squared) > high:
        return 0.0
    return float(distance.error * special.chndtrinc(squared, CURVE_TERMS, high) ** 0.5)
