"""Columns that are no features as they stand: dates, IDs, and numbers held as text."""

import re

import numpy as np
import pandas as pd

FEW_LEVELS = 20  # Up to here, text is taken for a category whatever it looks like.
TEXTS_INSPECTED = 100
MOSTLY_DATES = 0.8
MOSTLY_NUMBERS = 0.9
MANY_LEVELS = 100
ROWS_PER_ID = 5  # Twice that where the texts are many, and twice again where they come in runs.
SUBJECTS_PER_ID = 2

_MONTHS = "January February March April May June July August September October November December"
_MONTH = "(sept|" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS.split()) + ")"
_DAY = r"[0-3]?\d"
_NUMBER = r"\d{1,4}(st|nd|rd|th)?"
_GAP = r"[-/., ]"
_FORMS = (
    rf"\d{{4}}{_GAP}{_DAY}{_GAP}{_DAY}",  # 2024-03-01
    rf"{_DAY}{_GAP}{_DAY}{_GAP}\d{{4}}",  # 1.3.2024
    rf"{_DAY}[-/ ]{_DAY}[-/ ]\d\d|[0-3]\d\.[01]\d\.\d\d",  # 1/3/24, 01.03.24; 1.3.24 is a version.
    r"(19|20)\d\d[-/](0?[1-9]|1[012])|(0?[1-9]|1[012])[-/](19|20)\d\d",  # 2024-03, 03/2024
    rf"{_NUMBER}{_GAP}*{_MONTH}({_GAP}*{_NUMBER})?",  # 01MAR24, 1 March
    rf"{_MONTH}({_GAP}+{_NUMBER}){{1,2}}|{_MONTH}\d{{4}}",  # March 1st, 2024; Mar-24; MAR2024
)
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
DATE = re.compile(rf"({_WEEKDAY})?({'|'.join(_FORMS)})([ T,]+\d\d?:.*)?", re.IGNORECASE)


def holds_dates(column: pd.Series) -> TypeError:
    return TypeError(
        f"Column {column.name!r} holds dates or times. Replace it with a number, such as the age "
        "at the start of follow-up, or drop it; or, if these are a few labels, astype('category')."
    )


def refuse_subject_column(column: pd.Series, subjects: np.ndarray) -> None:
    def matches(rows: slice) -> bool:
        return bool((column.iloc[rows].astype(str).to_numpy() == subjects[rows].astype(str)).all())

    if matches(slice(1)) and matches(slice(None)):  # Making text of every cell is slow.
        raise _holds_ids(column, "is the subjects' ID. Drop it, or make it the index.")


def refuse_mistaken_text(
    column: pd.Series, labels: pd.Series, subjects: np.ndarray | None, repeats: np.ndarray | None
) -> None:
    """`labels` are the column's texts without its gaps; the arrays are of those rows' outcomes."""
    repeats = np.ones(len(labels), int) if repeats is None else repeats
    counts = pd.Series(repeats).groupby(labels.to_numpy()).sum().sort_values(ascending=False)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if declared and len(counts) <= FEW_LEVELS:
        return
    commonest = counts.index[:TEXTS_INSPECTED]
    if len(counts) and np.mean([bool(DATE.fullmatch(text)) for text in commonest]) > MOSTLY_DATES:
        raise holds_dates(column)
    if len(counts) <= FEW_LEVELS:
        return
    if subjects is not None and _names_subjects(labels, subjects, repeats):
        raise _holds_ids(column, "has a text for each subject, like an ID. Drop it.")
    if declared:
        return
    numbers = pd.to_numeric(counts.index.str.replace(",", ""), errors="coerce")
    if numbers.notna().mean() > MOSTLY_NUMBERS:
        raise ValueError(
            f"Column {column.name!r} is text that looks like numbers. Convert it with "
            "pd.to_numeric if it measures something, or with astype('category') if these are codes."
        )
    if _repeats_as_ids_do(labels, counts):
        raise _holds_ids(
            column,
            f"has {len(counts)} different texts in {len(column)} rows, like an ID. Drop it or make "
            "it the index; or, if it is a feature, astype('category').",
        )


def _repeats_as_ids_do(labels: pd.Series, counts: pd.Series) -> bool:
    many = len(counts) > MANY_LEVELS
    # A few centres may come in runs too, but hardly in runs of one length.
    in_runs = (labels != labels.shift()).sum() == len(counts) and (many or counts.nunique() == 1)
    return counts.mean() <= ROWS_PER_ID * (2 if many else 1) * (2 if in_runs else 1)


def _names_subjects(labels: pd.Series, subjects: np.ndarray, repeats: np.ndarray) -> bool:
    pairs = pd.Series(repeats).groupby([labels.to_numpy(), subjects], sort=False).first()
    return pairs.sum() / labels.nunique() < SUBJECTS_PER_ID


def _holds_ids(column: pd.Series, finding: str) -> ValueError:
    return ValueError(f"Column {column.name!r} {finding}")
