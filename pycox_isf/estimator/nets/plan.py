"""What to spend on the nets. More subjects repay more care, and more rows allow fewer passes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..likelihood import Rows
from ..sample import FOLDS

STEPS_PER_EPOCH = 5
BATCH_SIZES = 32, 512
MAX_ROUND = 100  # Steps between two validations.
PATIENT_STEPS = 10, 200
SUBJECTS_PER_PATIENT_STEP = 80
PATIENT_ROUNDS = 2  # At least.
RATES = 0.01, 0.02  # Between these, one over the root of the subjects.
MAX_DECAY = 0.3
DECAY_PER_VALUE = 70  # Over the subjects: like a prior, weight decay fades as they grow.

MEMBER_ROWS = 400_000  # Members times rows, beyond which there are fewer members.
FEWEST_MEMBERS = 2
ROWS_SEEN = 3_000_000  # By all members together, unless that is under `FEWEST_EPOCHS`.
FEWEST_EPOCHS = 3


class Budget(NamedTuple):
    """The most that the user allows."""

    members: int
    epochs: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    members: int
    batch_size: int
    steps: int  # In a round.
    rounds: int  # At most.
    patience: int  # The rounds that a member goes on for without improving.
    rate: float
    decay: float

    @classmethod
    def make(cls, rows: Rows, budget: Budget) -> Plan:
        subjects = float(rows.target.row_weights.sum())
        own_rows = len(rows) * (FOLDS - 1) // FOLDS
        members = min(budget.members, max(MEMBER_ROWS // own_rows, FEWEST_MEMBERS))
        # A row that counts many subjects is drawn as often.
        draws = max(own_rows, subjects * (FOLDS - 1) // FOLDS)
        batch_size = int(np.clip(draws // STEPS_PER_EPOCH, *BATCH_SIZES))
        epoch = max(own_rows // batch_size, 1)
        epochs = min(budget.epochs, max(ROWS_SEEN // (members * own_rows), FEWEST_EPOCHS))
        steps = min(epoch, MAX_ROUND)
        patient_steps = int(np.clip(subjects / SUBJECTS_PER_PATIENT_STEP, *PATIENT_STEPS))
        return cls(
            members=members,
            batch_size=batch_size,
            steps=steps,
            rounds=epochs * epoch // steps,
            patience=max(patient_steps // steps, PATIENT_ROUNDS),
            rate=float(np.clip(subjects**-0.5, *RATES)),
            decay=min(MAX_DECAY, DECAY_PER_VALUE * rows.features.values.shape[1] / subjects),
        )
