"""Scores for anyone's curves. Nothing here imports our models."""

from .adapters import survival_frame
from .censoring import Censoring
from .chunks import score_in_chunks
from .competing import EvalCompeting
from .survival import EvalSurv
from .validation import validate

__all__ = [
    "Censoring",
    "EvalCompeting",
    "EvalSurv",
    "score_in_chunks",
    "survival_frame",
    "validate",
]
