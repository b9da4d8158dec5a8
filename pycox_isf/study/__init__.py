"""Compare many models by cross-validation."""

from .comparison import compare
from .summaries import plot, summary

__all__ = ["compare", "plot", "summary"]
