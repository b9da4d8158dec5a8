"""Frames of any library are read by name, and pandas' row labels are never contradicted."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from matplotlib.figure import Figure

from pycox_isf import (
    EvalSurv,
    ISFEstimator,
    LabTransISF,
    classical,
    competing_risks,
    diagnostics,
    evaluation,
    plots,
    start_stop,
    study,
)

from .helpers import build, simulated

X, DURATIONS, EVENTS = simulated(200)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])
Y = pd.Series(DURATIONS), pd.Series(EVENTS)
LIBRARIES = [polars.from_pandas, pyarrow.table, pyarrow.record_batch, polars.LazyFrame]


def quick():
    return ISFEstimator(n_splits=1, max_epochs=3, random_state=0, verbose=False)


@pytest.fixture(scope="module")
def estimator():
    return quick().fit(TABLE, Y)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_the_swap_matches_columns_by_name(convert):
    model, target = build(3, Y)
    model.fit(convert(TABLE), target, verbose=False, val_data=(convert(TABLE), target))
    reordered = convert(TABLE.iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict_surv(reordered), model.predict_surv(X))
    for ask in [
        lambda table: diagnostics.hazard_ratio(model, table, "a", (0, 1), [0, 2]),
        lambda table: evaluation.score_in_chunks(model, table, Y, [1, 2]),
    ]:
        assert ask(reordered).equals(ask(TABLE))


@pytest.mark.parametrize("convert", LIBRARIES)
def test_the_estimator_reads_text_and_gaps_as_in_pandas(convert):
    table = TABLE.assign(b=TABLE.b.mask(TABLE.c > 1), c=np.where(TABLE.c > 0, "up", None))
    model = quick().fit(convert(table), (polars.Series(DURATIONS), pyarrow.array(EVENTS)))
    assert model.feature_names_in_.tolist() == list(table)
    expected = quick().fit(table, Y).predict(table)
    np.testing.assert_array_equal(model.predict(convert(table.iloc[:, ::-1])), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, rows: quick().fit(rows, Y),
        lambda model, rows: quick().fit(TABLE, Y, sample_weight=rows.a.abs()),
        lambda model, rows: model.score(rows, Y),
        lambda model, rows: model.log_likelihood(rows, Y),
        lambda model, rows: model.predict_surv(rows, given=Y[0]),
        lambda model, rows: model.predict_surv_path(rows, Y[0]),
        lambda model, rows: EvalSurv(model.predict_surv_df(rows), *Y),
        lambda model, rows: EvalSurv(model.predict_surv_df(TABLE), *(y[rows.index] for y in Y)),
        lambda model, rows: evaluation.score_in_chunks(model, rows, Y, [1, 2]),
        lambda model, rows: study.compare("Cox", rows, Y),
        lambda model, rows: diagnostics.predictive_check(model, TABLE, Y, rows.a > 0),
        lambda model, rows: diagnostics.compare_likelihood(model, model, rows, Y),
        lambda model, rows: plots.survival(model.predict_surv_df(rows), Y, ax=Figure().subplots()),
        lambda model, rows: classical.WeibullPH().fit(rows, Y),
        lambda model, rows: LabTransISF().fit_transform(*Y, weights=rows.a.abs()),
        lambda model, rows: competing_risks(Y[0], EVENTS, entry=0 * rows.a),
        lambda model, rows: start_stop(rows.a, 0 * DURATIONS, *Y),
        lambda model, rows: build(3, Y)[0].predict_surv((TABLE, rows)),
    ],
)
def test_the_same_labels_in_another_order_are_refused(estimator, call):
    with pytest.raises(ValueError, match="different orders"):
        call(estimator, TABLE.sample(frac=1, random_state=0))
