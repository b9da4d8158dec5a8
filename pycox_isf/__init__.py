"""The Implicit Survival Function (ISF) for pycox and torchtuples."""

from .callbacks import AverageWeights, KeepBest
from .competing import EvalCompeting
from .encoders import TabularEncoder
from .estimator import ISFEstimator
from .evaluation import EvalSurv
from .folds import split_folds
from .heads import MLPHead, TimeCode
from .labels import LabTransISF
from .loss import ISFLoss, RandomWalkLoss
from .marginal import marginal_baseline
from .model import ISF
from .net import ISFNet
from .outcomes import competing_risks, interval_censored, right_censored, start_stop
from .repairs import restore_simps as _restore_simps

__version__ = "0.1.0"
__all__ = [
    "ISF",
    "AverageWeights",
    "EvalCompeting",
    "EvalSurv",
    "ISFEstimator",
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
    "marginal_baseline",
    "right_censored",
    "split_folds",
    "start_stop",
]

_restore_simps()
