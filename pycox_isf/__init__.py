"""The Implicit Survival Function (ISF) for pycox and torchtuples."""

from ._utils.pycox_patch import patch_pycox as _patch_pycox
from .data.folds import split_folds
from .data.landmarks import landmarks
from .data.outcome_kinds import competing_risks, interval_censored, right_censored, start_stop
from .estimator.isf_estimator import ISFEstimator
from .evaluation import EvalCompeting, EvalSurv
from .model.callbacks import AverageWeights, KeepBest
from .model.isf import ISF
from .model.labels import LabTransISF
from .net.baseline import marginal_baseline
from .net.encoders import TabularEncoder
from .net.forecast import Forecast
from .net.heads import MLPHead, TimeCode
from .net.isf_head import ISFHead
from .net.isf_net import ISFNet
from .net.loss import ISFLoss, RandomWalkLoss

__version__ = "0.2.0"
__all__ = [
    "ISF",
    "AverageWeights",
    "EvalCompeting",
    "EvalSurv",
    "Forecast",
    "ISFEstimator",
    "ISFHead",
    "ISFLoss",
    "ISFNet",
    "KeepBest",
    "LabTransISF",
    "MLPHead",
    "RandomWalkLoss",
    "TabularEncoder",
    "TimeCode",
    "competing_risks",
    "interval_censored",
    "landmarks",
    "marginal_baseline",
    "right_censored",
    "split_folds",
    "start_stop",
]

_patch_pycox()
