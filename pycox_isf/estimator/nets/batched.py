"""Several small ISFs as one net: the members are a leading axis of every tensor."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...model.blueprints import saved
from ...net.encoders import softly_limited
from ...net.heads import TimeCode
from ...net.kernels import pair_logits
from ..features import Features, normal_scores

SOFT_LIMIT = 3.0  # Standard deviations, which a value approaches.
TIME_SPAN = 5.0
TIME_WIDTH = 16
LEVEL_WIDTH = 8
SPREADS = 0.7, 1.0, 1.5  # Of the first frequencies; the members take them in turn.
LEVEL_SPREAD = 0.1
FAINTEST = 0.01  # The variance below which a direction is not stretched further.
NOISE_PER_COLUMN = 3  # Over the rows, added to that.
LAST_GAIN = 0.3  # So that a new member's hazard is near the marginal one.


class Inputs(NamedTuple):
    """What E reads and never learns, prepared once. Each part has the rows' shape, then its own."""

    fixed: Tensor
    numbers: Tensor
    levels: Tensor

    def take(self, rows: Tensor) -> Inputs:
        return Inputs(*(p.index_select(0, rows.flatten()).unflatten(0, rows.shape) for p in self))


def time_code(clock: Tensor) -> Tensor:
    """PE(t) [nodes, TIME_WIDTH], for a clock that runs from 0 to 1."""
    return TimeCode(TIME_SPAN)(clock, 1, TIME_WIDTH)


@saved
class BatchedISF(nn.Module):
    """`H(E(x) + PE(t))` of each member, as the log of its hazard over the marginal one.

    E has one hidden layer. It sees the flags, embeddings of the columns with many levels, and each
    number three times: decorrelated from the others, as its normal score, and as sines of learned
    multiples (Gorishniy et al., 2022).

    Arguments:
        members: the length of the leading axis.
        values: how many of the leading values E sees.
        ranks: how many of those are numbers with ranks.
        frequencies: the sines of each number.
        levels, level_columns: the size of the table of levels, and the columns that share it.
        hidden, width: the units of E and of H.
        causes: the number of competing risks.
        code: what H sees of each node, [nodes, any].
    """

    code: Tensor
    whitener: Tensor

    def __init__(
        self,
        members: int,
        values: int,
        ranks: int,
        frequencies: int,
        levels: int,
        level_columns: int,
        hidden: int,
        width: int,
        causes: int,
        code: Tensor,
    ) -> None:
        super().__init__()
        self.members = members
        self.values = values
        self.ranks = ranks
        self.frequencies = frequencies
        self.levels = levels
        self.level_columns = level_columns
        self.hidden = hidden
        self.width = width
        self.causes = causes

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, dtype=torch.float32)

        def weights(*shape: int) -> nn.Parameter:
            return nn.Parameter(zeros(members, *shape))

        inputs = values + ranks * (1 + frequencies) + level_columns * LEVEL_WIDTH
        self.multiples = weights(1, frequencies, ranks)
        self.phases = weights(1, frequencies, ranks)
        self.embeddings = weights(levels, LEVEL_WIDTH)
        self.first = weights(inputs, hidden)
        self.first_bias = weights(1, hidden)
        self.second = weights(hidden, width)
        self.of_time = weights(code.shape[1], width)
        self.last = weights(1, causes, width)
        self.register_buffer("whitener", zeros(ranks, ranks))
        self.register_buffer("code", code, persistent=False)

    @property
    def in_use(self) -> list[Tensor]:
        """The parameters that are not empty."""
        return [weights for weights in self.parameters() if weights.numel()]

    @torch.no_grad()
    def initialise(self, features: Features, generator: torch.Generator) -> None:
        self.whitener.copy_(_whitener(features.values[:, : self.ranks]))
        for member, multiples in enumerate(self.multiples):
            multiples.normal_(0, SPREADS[member % len(SPREADS)], generator=generator)
        self.phases.uniform_(0, 2 * math.pi, generator=generator)
        self.embeddings.normal_(0, LEVEL_SPREAD, generator=generator)
        for layer in self.first, self.second, self.of_time:
            bound = max(layer.shape[1], 1) ** -0.5
            layer.uniform_(-bound, bound, generator=generator)
        bound = LAST_GAIN / math.sqrt(self.width)
        self.last.uniform_(-bound, bound, generator=generator)

    def forward(
        self, inputs: Inputs, dropout: Tensor | None = None, window: Tensor | None = None
    ) -> Tensor:
        """The log ratios [members, n, causes, nodes]. `window` is as for `pair_logits`."""
        return _by_cause(*self.operands(inputs, dropout), window)

    def weighted_sum(self, features: Features, weights: Tensor) -> Tensor:
        """Of the members' log ratios, [n, causes, nodes]: one head, as wide as all of theirs."""
        subjects, nodes, last = self.operands(self.prepare(features))
        parts = subjects, nodes, last * weights[:, None, None]
        return _by_cause(*(part.transpose(0, 1).flatten(1) for part in parts))

    def operands(
        self, inputs: Inputs, dropout: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """H's subjects, nodes and last layer, each [members, n or nodes or causes, width].

        `inputs` are each member's own, or shared. `dropout` multiplies E's units.
        """
        hidden = torch.baddbmm(self.first_bias, self._first_layers_input(inputs), self.first).relu()
        subjects = (hidden if dropout is None else hidden * dropout) @ self.second
        return subjects, self.code @ self.of_time, self.last[:, 0]

    def prepare(self, features: Features) -> Inputs:
        numbers, flags = features.values[:, : self.values].tensor_split([self.ranks], -1)
        values = softly_limited(torch.cat([numbers @ self.whitener, flags], -1), SOFT_LIMIT)
        fixed = torch.cat([values, normal_scores(features.ranks)], -1)
        return Inputs(fixed, softly_limited(numbers, SOFT_LIMIT), features.levels)

    def _first_layers_input(self, inputs: Inputs) -> Tensor:
        fixed, numbers, levels = (part.expand(self.members, -1, -1) for part in inputs)
        angles = torch.addcmul(self.phases, numbers[:, :, None], self.multiples)
        # Together, a number's sines weigh as much as the number.
        parts = [fixed, angles.sin().flatten(2) * math.sqrt(2 / self.frequencies)]
        if self.levels:
            member = torch.arange(self.members, device=fixed.device)[:, None, None]
            parts.append(self.embeddings[member, levels].flatten(2))
        return torch.cat(parts, -1)


def _by_cause(
    subjects: Tensor, nodes: Tensor, last: Tensor, window: Tensor | None = None
) -> Tensor:
    """To the kernel, each cause of a subject is one more row."""
    rows, causes = subjects.shape[-2], last.shape[-2]
    weight = last.unsqueeze(-3).expand(*subjects.shape[:-1], -1, -1).flatten(-3, -2)
    if causes > 1:
        subjects = subjects.repeat_interleave(causes, -2)
        window = None if window is None else window.repeat_interleave(causes, -2)
    return pair_logits(subjects, nodes, weight, window=window).unflatten(-2, (rows, causes))


def _whitener(numbers: Tensor) -> Tensor:
    """A signal may lie in a small difference between columns."""
    rows, columns = numbers.shape
    scaled = F.normalize(numbers - numbers.mean(0), dim=0)
    variances, axes = torch.linalg.eigh(scaled.T @ scaled)
    floor = FAINTEST + NOISE_PER_COLUMN * columns / rows
    return axes * ((1 + floor) / (variances + floor)).sqrt() @ axes.T
