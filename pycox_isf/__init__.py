"""The Implicit Survival Function (ISF) for pycox and torchtuples."""

from .evaluation import EvalSurv
from .heads import MLPHead, TimeCode
from .labels import LabTransISF
from .loss import ISFLoss
from .model import ISF
from .net import ISFNet
from .outcomes import interval_censored, right_censored
from .repairs import restore_simps as _restore_simps

__version__ = "0.1.0"
__all__ = [
    "ISF",
    "EvalSurv",
    "ISFLoss",
    "ISFNet",
    "LabTransISF",
    "MLPHead",
    "TimeCode",
    "interval_censored",
    "right_censored",
]

_restore_simps()
