"""Each model class of pycox, scikit-survival and lifelines, against its own predictions."""

import lifelines
import numpy as np
import pandas as pd
import pytest
import torch
from pycox import models
from pycox.models.cox_time import MLPVanillaCoxTime
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sksurv import ensemble, linear_model, meta, metrics, svm, tree

from pycox_isf import right_censored, study
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.evaluation import survival_frame, validate

from ..helpers import simulated

pytestmark = pytest.mark.filterwarnings("ignore")  # Those of the libraries.

X, DURATIONS, EVENTS = simulated(200)
DURATIONS += 1  # scikit-survival's boosting refuses the logarithm of a shorter time.
Y = Outcomes.read(DURATIONS, EVENTS).to_sksurv()
TABLE = pd.DataFrame(X, columns=list("abc")).assign(site=np.arange(200) % 2)
DISCRETE = "LogisticHazard", "PMF", "MTLR", "DeepHitSingle", "BCESurv", "PCHazard"


def assert_reads(model, features, own):
    np.testing.assert_allclose(survival_frame(model, features, own.index), own, atol=1e-5)


@pytest.mark.parametrize("name", DISCRETE)
def test_pycoxs_discrete_models(name):
    net = torch.nn.Linear(3, 6 - (name == "PCHazard"))
    model = getattr(models, name)(net, device="cpu")
    views = [model] if name in ("PCHazard", "BCESurv") else [model, model.interpolate(3)]
    for view in views:
        with pytest.raises(ValueError, match="duration_index"):
            validate(view, X, Y, 4)
        view.duration_index = np.array([0, 1, 3, 4, 8, 15.0])
        assert_reads(view, X.astype(float), view.predict_surv_df(X))


@pytest.mark.parametrize("name", ["CoxPH", "CoxCC", "CoxTime"])
def test_pycoxs_cox_models(name):
    target, options, net = (DURATIONS.astype("f"), EVENTS.astype("f")), {}, torch.nn.Linear(3, 1)
    if name == "CoxTime":
        options, net = {"labtrans": models.CoxTime.label_transform()}, MLPVanillaCoxTime(3, [4])
        target = options["labtrans"].fit_transform(*target)
    model = getattr(models, name)(net, device="cpu", **options)
    model.fit(X, target, verbose=False)
    model.compute_baseline_hazards()
    assert_reads(model, X, model.predict_surv_df(X))
    if name == "CoxTime":
        model.labtrans = None
        with pytest.raises(ValueError, match="labtrans"):
            validate(model, X, Y, 4)


def stack(last):
    return meta.Stacking(last, [("cox", linear_model.CoxPHSurvivalAnalysis())], probabilities=False)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.CoxPHSurvivalAnalysis(),
        linear_model.CoxnetSurvivalAnalysis(fit_baseline_model=True),
        tree.SurvivalTree(max_depth=2),
        tree.ExtraSurvivalTree(max_depth=2),
        ensemble.RandomSurvivalForest(5),
        ensemble.ExtraSurvivalTrees(5),
        ensemble.GradientBoostingSurvivalAnalysis(n_estimators=5),
        ensemble.ComponentwiseGradientBoostingSurvivalAnalysis(n_estimators=5),
        stack(linear_model.CoxPHSurvivalAnalysis()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_survivals_curves(model):
    steps = model.fit(X, Y).predict_survival_function(X)
    assert_reads(model, X, pd.DataFrame(np.column_stack([s.y for s in steps]), steps[0].x))


TIME_SVM = svm.FastSurvivalSVM(rank_ratio=0, fit_intercept=True)
TIME_SCORER = metrics.as_concordance_index_ipcw_scorer(TIME_SVM, tau=5)


@pytest.mark.parametrize(
    ("model", "sign"),
    [
        (linear_model.CoxnetSurvivalAnalysis(), 1),
        (linear_model.IPCRidge(), -1),
        (ensemble.RandomSurvivalForest(5, low_memory=True), 1),
        (ensemble.GradientBoostingSurvivalAnalysis(loss="ipcwls", n_estimators=20), -1),
        (ensemble.GradientBoostingSurvivalAnalysis(loss="squared", n_estimators=20), -1),
        (ensemble.ComponentwiseGradientBoostingSurvivalAnalysis(loss="ipcwls"), -1),
        (svm.FastSurvivalSVM(), 1),
        (svm.FastKernelSurvivalSVM(), 1),
        (svm.FastKernelSurvivalSVM(rank_ratio=0.5, fit_intercept=True), -1),
        (svm.HingeLossSurvivalSVM(pairs="nearest"), 1),
        (svm.MinlipSurvivalAnalysis(), 1),
        (svm.NaiveSurvivalSVM(), 1),
        (stack(linear_model.IPCRidge()), -1),
        (
            meta.EnsembleSelection(
                [("a", svm.FastSurvivalSVM()), ("b", svm.FastSurvivalSVM(2))],
                scorer=lambda model, x, y, **_: model.score(x, y),
                n_estimators=1,
            ),
            1,
        ),
        (TIME_SCORER, -1),
        (RFE(linear_model.IPCRidge(), n_features_to_select=2), -1),
        (make_pipeline(metrics.as_cumulative_dynamic_auc_scorer(TIME_SVM, [3])), -1),
        (GridSearchCV(TIME_SCORER, {"estimator__alpha": [1]}, cv=2), -1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_survivals_risks_and_times(model, sign):
    own = metrics.concordance_index_censored(
        EVENTS > 0, DURATIONS, sign * model.fit(X, Y).predict(X)
    )
    scores = validate(model, X, Y, DURATIONS.max()).scores.estimate
    assert scores.index.tolist() == ["harrell_c", "uno_c", "auc"]
    assert scores.harrell_c == pytest.approx(own[0])
    assert scores.harrell_c > 0.6


def fitted(fitter, **options):
    return fitter.fit(TABLE.assign(t=DURATIONS, e=EVENTS), "t", "e", **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lifelines.CoxPHFitter(),
        lambda: lifelines.CoxPHFitter(strata=["site"]),
        lambda: lifelines.CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=2),
        lambda: lifelines.CoxPHFitter(baseline_estimation_method="piecewise", breakpoints=[3]),
        lambda: lifelines.WeibullAFTFitter(),
        lambda: lifelines.LogNormalAFTFitter(),
        lambda: lifelines.LogLogisticAFTFitter(),
        lambda: lifelines.GeneralizedGammaRegressionFitter(penalizer=0.01),
        lambda: lifelines.PiecewiseExponentialRegressionFitter([3]),
        lambda: lifelines.CRCSplineFitter(2),
        lambda: lifelines.AalenAdditiveFitter(coef_penalizer=1),
    ],
)
def test_lifelines_curves(make):
    fitter = make()
    formulas = {"beta_": "a + b", "gamma0_": "1", "gamma1_": "1"}
    model = fitted(fitter, **{"regressors": formulas} if "CRC" in repr(fitter) else {})
    own = model.predict_survival_function(TABLE)[TABLE.index].clip(0, 1)
    assert_reads(model, TABLE, own[own.index > 0].iloc[::-3])
    assert (survival_frame(model, TABLE, [0]) > 0.999).all(axis=None)
    assert validate(model, TABLE, Y, 4).scores.estimate.auc > 0.55


def test_lifelines_cox_model_with_late_entry_is_refused():
    table = TABLE.assign(t=DURATIONS, e=EVENTS, entry=DURATIONS / 2)
    y = right_censored(table.t, table.e, table.entry / 100)
    with pytest.raises(ValueError, match="ignores late entry"):
        validate(lifelines.CoxPHFitter().fit(table, "t", "e", entry_col="entry"), TABLE, y, 4)
    results = study.compare(lifelines.CoxPHFitter(), X, y, folds=2, verbose=False)
    assert results.error.str.contains("ignores late entry").all()


@pytest.mark.parametrize("fitter", [lifelines.KaplanMeierFitter, lifelines.WeibullFitter])
def test_a_fitter_without_covariates_is_no_risk_score(fitter):
    with pytest.raises(TypeError, match="gives no curves"):
        validate(fitter().fit(DURATIONS, EVENTS), X[:, :1], Y, 4)
