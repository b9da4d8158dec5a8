"""Outcomes in their place on a grid: what the likelihood reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._utils.validation import warn
from ..data.outcomes import Outcomes
from .grid import Grid


@dataclass(frozen=True, slots=True)
class Target:
    """torchtuples treats any class as a leaf, so users and loaders hold this as a plain tuple.

    Attributes:
        bounds: [n, 3], the positions entry <= lower <= upper. lower = upper is an exact time.
        events: [n], the cause; 0 means that nothing happened by `lower`.
        weights: [n], if the rows have any.
    """

    bounds: Tensor
    events: Tensor
    weights: Tensor | None = None

    @staticmethod
    def fits(parts: Sequence[object]) -> bool:
        """Whether a tuple begins as a target does."""
        shapes = [tuple(getattr(part, "shape", ())) for part in parts[:2]]
        return len(shapes) == 2 and shapes[0] == (*shapes[1], 3)

    @classmethod
    def read(cls, parts: Sequence[Tensor]) -> Target:
        """With any leading axes as one."""
        if not cls.fits(parts) or len(parts) > 3:
            shapes = " and ".join(str(list(getattr(part, "shape", [len(part)]))) for part in parts)
            raise ValueError(
                f"ISF's target has shapes [n, 3] and [n], not {shapes}. "
                "Make it with ISF.label_transform(), also for validation rows."
            )
        bounds, *others = parts
        if bounds.ndim == 2:
            return cls(*parts)
        return cls(bounds.reshape(-1, 3), *(part.reshape(-1) for part in others))

    @classmethod
    def locate(cls, y: Outcomes, grid: Grid) -> Target:
        """The exact positions of the outcomes."""
        early = grid.before(y.upper)
        if early.any():
            warn(
                f"{early.sum()} events precede the first cut ({grid.origin:g}) and count for "
                "nothing: the model describes those who were event-free then."
            )
        seen = y.happened & ~early
        times = np.column_stack([y.entry, y.lower, np.where(seen, y.upper, y.lower)])
        return cls(torch.from_numpy(grid.position(times)), torch.from_numpy(seen * y.events))

    def check(self, cells: int, causes: int) -> None:
        if not len(self):
            return
        check_causes(int(self.events.max()), causes)
        if (reach := self.bounds.max().item()) > cells:
            raise ValueError(
                f"The target reaches cell {reach:g}, but the model's grid has {cells}. Give the "
                "model the same transform's `cuts`."
            )

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, rows: slice | np.ndarray | Tensor) -> Target:
        return Target(*(part[rows] for part in self.parts))

    def to(self, where: torch.device | torch.dtype) -> Target:
        return Target(*(part.to(where) for part in self.parts))

    @property
    def parts(self) -> tuple[Tensor, ...]:
        unweighted = self.bounds, self.events
        return unweighted if self.weights is None else (*unweighted, self.weights)

    @property
    def entry(self) -> Tensor:
        return self.bounds[:, 0]

    @property
    def lower(self) -> Tensor:
        return self.bounds[:, 1]

    @property
    def upper(self) -> Tensor:
        return self.bounds[:, 2]

    @property
    def row_weights(self) -> Tensor:
        return torch.ones_like(self.entry) if self.weights is None else self.weights

    @property
    def exposure(self) -> Tensor:
        """The cells at risk, with an event in the middle of its interval."""
        return (self.lower + self.upper) / 2 - self.entry

    @property
    def event_weight(self) -> float:
        return float(self.row_weights[self.events > 0].sum())

    @property
    def window(self) -> Tensor:
        """Each row's first node and the one past its last, [n, 2]; the likelihood reads no more."""
        window = (2 * self.bounds[:, ::2]).long()
        window[:, 1] += 2
        return window


def check_causes(highest: int, causes: int) -> None:
    if highest > causes:
        raise ValueError(
            f"The outcomes hold cause {highest}, but the model knows {causes}. "
            "Fit it to competing risks; an `ISF` needs `causes=labtrans.causes`."
        )
