"""From the cells of a table to the features of its layout, in torch, so that it can be exported."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .level_columns import UNSEEN, LevelColumn
from .number_columns import NumberColumn

CLIP = 10.0  # Standard deviations.
HUGE = 1e30  # So that a square stays finite.


class Matrix(nn.Module):
    """Cells [n, columns], numbers and then level codes, to float32 features [n, features].

    `full_rank` leaves out each category's first level.
    """

    def __init__(
        self, numbers: list[NumberColumn], levels: list[LevelColumn], full_rank: bool = False
    ) -> None:
        super().__init__()
        self.fill = _column([number.fill for number in numbers])
        self.centre = _column([number.centre for number in numbers])
        self.scale = _column([number.scale for number in numbers])
        self.limit = _column([CLIP if number.clip else np.inf for number in numbers])

        # Among the scaled numbers followed by their flags for a gap.
        scaled = [k for k, number in enumerate(numbers) if not number.binary]
        flags = []
        for k, number in enumerate(numbers):
            flags += [k] * number.binary + [len(numbers) + k] * number.gaps
        self.order = _places(scaled + flags)

        self.ranked = _places([k for k, number in enumerate(numbers) if number.knots])
        self.ranks = _Ranks([number for number in numbers if number.knots])
        self.indicators = _Indicators(levels, full_rank)
        self.coded = _places([k for k, column in enumerate(levels) if column.coded])

    def forward(self, cells: Tensor) -> Tensor:
        numbers = cells.T[: len(self.fill)]
        codes = cells.T[len(self.fill) :]
        gaps = numbers.isnan()
        filled = torch.where(gaps, self.fill, numbers)
        blocks = []
        if len(self.order):
            blocks.append(torch.cat([self._scaled(filled), gaps.float()])[self.order])
        if len(self.indicators.columns):
            blocks.append(self.indicators(codes))
        if len(self.ranked):
            blocks.append(self.ranks(filled[self.ranked]))
        if len(self.coded):
            blocks.append((codes[self.coded] - UNSEEN).float())
        return torch.cat(blocks or [cells.new_zeros(1, cells.shape[0]).float()]).T.contiguous()

    def _scaled(self, filled: Tensor) -> Tensor:
        z = ((filled - self.centre) / self.scale).clamp(-HUGE, HUGE)
        return (z / (1 + (z / self.limit).square()).sqrt()).float()


class _Ranks(nn.Module):
    """The share of training rows below each value, with ties counted half."""

    def __init__(self, numbers: list[NumberColumn]) -> None:
        super().__init__()
        length = 1 + max((len(number.knots) for number in numbers), default=0)
        knots, ranks = np.empty((2, len(numbers), length))
        for k, number in enumerate(numbers):
            padding = 0, length - len(number.knots)
            knots[k] = np.pad(number.knots, padding, "edge")
            ranks[k] = np.pad(number.ranks, padding, "edge")
        widths = np.diff(knots)
        self.knots = torch.from_numpy(knots)
        self.inner = self.knots[:, 1:-1].contiguous()
        self.widths = torch.from_numpy(np.where(widths > 0, widths, 1))
        self.ranks = torch.from_numpy(ranks)
        self.steps = self.ranks.diff()

    def forward(self, values: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # ONNX has no search.
            run = (self.inner[:, None] < values[..., None]).sum(-1)
        else:
            run = torch.searchsorted(self.inner, values.contiguous())
        along = ((values - self.knots.gather(1, run)) / self.widths.gather(1, run)).clamp(0, 1)
        return (self.ranks.gather(1, run) + along * self.steps.gather(1, run)).float()


class _Indicators(nn.Module):
    """One-hot rows: all zero for a rare level, and the average row for an unseen one."""

    def __init__(self, levels: list[LevelColumn], full_rank: bool) -> None:
        super().__init__()
        columns: list[int] = []
        codes: list[int] = []
        shares: list[float] = []
        for k, column in enumerate(levels):
            if column.coded:
                continue
            first = int(full_rank and not column.rare)  # Rare levels are a reference already.
            columns += [k] * (len(column.common) - first)
            codes += range(first, len(column.common))
            shares += column.shares[first:]
        self.columns = _places(columns)
        self.codes = _column(codes).float()
        self.shares = _column(shares).float()

    def forward(self, codes: Tensor) -> Tensor:
        own = codes.float()[self.columns]
        return torch.where(own == UNSEEN, self.shares, (own == self.codes).float())


def _column(values: Sequence[float]) -> Tensor:
    return torch.from_numpy(np.array(values, np.float64))[:, None]


def _places(places: list[int]) -> Tensor:
    return torch.from_numpy(np.array(places, np.int64))
