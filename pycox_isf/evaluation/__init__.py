"""Scores for anyone's curves. Nothing here knows our models."""

from .chunks import score_in_chunks
from .competing import EvalCompeting
from .survival import EvalSurv

__all__ = ["EvalCompeting", "EvalSurv", "score_in_chunks"]
