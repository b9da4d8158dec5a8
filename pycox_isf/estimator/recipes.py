"""The kinds of member in ISFEstimator's ensemble."""

from dataclasses import dataclass
from typing import Literal

FEW_COLUMNS = 20
EVENTS_PER_COLUMN = 2


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """No `hidden` layers means proportional hazards; no `spreads`, no embeddings."""

    hidden: tuple[int, ...] = ()
    spreads: tuple[float, ...] = ()
    view: Literal["all", "whitened", "strongest"] = "all"
    span: float = 20.0
    lr: float = 4e-3
    dropout: float = 0.3

    def spread(self, turn: int) -> float:
        """The members of one kind take its `spreads` in turn."""
        return self.spreads[turn % len(self.spreads)] if self.spreads else 0.0


USUAL = (
    Recipe(hidden=(128,), spreads=(1.0, 3.0, 0.7, 2.0, 1.5)),
    Recipe(hidden=(128, 128), view="whitened", span=10.0, dropout=0.2),
    Recipe(),
)
FEW_EVENTS_PER_COLUMN = (
    Recipe(hidden=(128,), spreads=(1.0,), view="strongest"),
    Recipe(hidden=(128,), lr=1e-3),
    Recipe(view="strongest"),
    Recipe(),
)


def recipes_for(columns: int, events: int) -> tuple[Recipe, ...]:
    enough = columns <= max(FEW_COLUMNS, events / EVENTS_PER_COLUMN)
    return USUAL if enough else FEW_EVENTS_PER_COLUMN
