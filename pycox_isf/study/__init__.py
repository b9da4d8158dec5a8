"""Compare many models by cross-validation, on one data set or on several."""

from .comparison import compare
from .datasets import Dataset
from .ranking import Ranks, plot_ranks, ranks
from .summaries import plot, summary

__all__ = ["Dataset", "Ranks", "compare", "plot", "plot_ranks", "ranks", "summary"]
