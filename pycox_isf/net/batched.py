"""Several small ISFs as one net: the members are a leading axis of every tensor."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .features import Features, normal_scores, softly_limited
from .heads import TimeCode
from .kernels import pair_logits

SOFT_LIMIT = 3.0  # Standard deviations, which a value approaches.
TIME_SPAN = 5.0
TIME_WIDTH = 16
LEVEL_WIDTH = 8
SPREADS = 0.7, 1.0, 1.5  # Of the first frequencies; the members take them in turn.
LEVEL_SPREAD = 0.1
FAINTEST = 0.01  # The variance below which a direction is not stretched further.
NOISE_PER_COLUMN = 3  # Over the rows, added to that.
LAST_GAIN = 0.3  # So that a new member's hazard is near the marginal one.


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
        causes, nodes: the output's last two axes.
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
        nodes: int,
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
        self.nodes = nodes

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
        self.of_time = weights(TIME_WIDTH, width)
        self.last = weights(1, causes, width)
        self.register_buffer("whitener", zeros(ranks, ranks))
        # By way of `zeros`, which a loader holds to the size of the file.
        positions = torch.arange(len(zeros(nodes)), dtype=torch.float32) / 2
        code = TimeCode(TIME_SPAN)(positions, nodes // 2, TIME_WIDTH)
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
        self, features: Features, dropout: Tensor | None = None, window: Tensor | None = None
    ) -> Tensor:
        """The log ratios [members, n, causes, nodes].

        `features` are each member's own, or shared. `dropout` [members, n, hidden] multiplies E's
        units, and `window` is as for `pair_logits`.
        """
        hidden = torch.baddbmm(self.first_bias, self._inputs(features), self.first).relu()
        subjects = (hidden if dropout is None else hidden * dropout) @ self.second
        rows = subjects.shape[1]
        weight = self.last.expand(-1, rows, -1, -1).flatten(1, 2)
        if self.causes > 1:  # To the kernel, each cause of a subject is one more row.
            subjects = subjects.repeat_interleave(self.causes, 1)
            window = None if window is None else window.repeat_interleave(self.causes, 1)
        out = pair_logits(subjects, self.code @ self.of_time, weight, window=window)
        return out.unflatten(1, (rows, self.causes))

    def _inputs(self, features: Features) -> Tensor:
        features = Features(*(part.expand(self.members, -1, -1) for part in features))
        numbers, flags = features.values[..., : self.values].tensor_split([self.ranks], -1)
        values = softly_limited(torch.cat([numbers @ self.whitener, flags], -1), SOFT_LIMIT)
        limited = softly_limited(numbers, SOFT_LIMIT)
        angles = torch.addcmul(self.phases, limited[:, :, None], self.multiples)
        # Together, a number's sines weigh as much as the number.
        sines = angles.sin().flatten(2) * math.sqrt(2 / self.frequencies)
        parts = [values, normal_scores(features.ranks), sines]
        if self.levels:
            member = torch.arange(self.members, device=values.device)[:, None, None]
            parts.append(self.embeddings[member, features.levels].flatten(2))
        return torch.cat(parts, -1)


def _whitener(numbers: Tensor) -> Tensor:
    """A signal may lie in a small difference between columns."""
    rows, columns = numbers.shape
    scaled = F.normalize(numbers - numbers.mean(0), dim=0)
    variances, axes = torch.linalg.eigh(scaled.T @ scaled)
    floor = FAINTEST + NOISE_PER_COLUMN * columns / rows
    return axes * ((1 + floor) / (variances + floor)).sqrt() @ axes.T
