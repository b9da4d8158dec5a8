"""The complete net: encoder, time code and head, on a grid."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._utils.types import Inputs, Values, Vector
from .._utils.validation import count
from ..data.frames import Names
from ..data.tensors import as_batch
from ..hazard.grid import Grid
from ..hazard.likelihood import inverse_softplus
from ..hazard.memory import check_memories, recall
from ..hazard.nodes import refine_nodes
from ..hazard.target import Target, check_causes
from .baseline import baseline_offsets
from .dropout import _QuickDropout
from .encoding import encode
from .heads import MLPHead, TimeCode, apply_head
from .marginal import marginal_rate

WIDTH = 32
PAPER_UNITS = 256, 512, 256
PAPER_BASE = 10_000.0
NO_GRID = "The net has no grid. Pass `duration_index=labtrans.cuts` to ISF."


class ISFNet(nn.Module):
    """The hazard's logit `H(E(x) + PE(t))` at Simpson's nodes, as [n, causes, 2K + 1].

    `ISF` gives the net its grid. For a training loop of your own, call `start_from` first.

    Arguments:
        encoder: any module from the inputs to [n, width]. If it returns a tuple, the rest follows
            the logits to the loss, and predictions use its `predict` method where it has one. If it
            returns a dict, as Hugging Face's models do, the first matrix in it is taken.
        width: the encoder's output width.
        head: any module from [m, width] to [m, causes]; by default `MLPHead(width)`.
        time_code: by default `TimeCode()`.
        gain: multiplies the encoder's output. Below 1, the net is slower to overfit the
            covariates; the paper's is 1.
        baseline: fixed offsets to the logits, from `marginal_baseline`, so that the net need only
            scale the marginal hazard.
        causes: the number of competing risks.
        finds_baseline: without a `baseline`, take one from the rows of the first fit.
    """

    feature_names: Names = None  # Those of the frames that it was trained on.
    finds_baseline = True
    code: Tensor
    baseline: Tensor | None

    def __init__(
        self,
        encoder: nn.Module,
        width: int = WIDTH,
        head: nn.Module | None = None,
        time_code: TimeCode | None = None,
        gain: float = 0.25,
        baseline: Tensor | None = None,
        causes: int = 1,
        finds_baseline: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.width = width
        self.gain = gain
        self.causes = count(causes, "causes")
        self.finds_baseline = finds_baseline
        self.head = MLPHead(width, causes=causes) if head is None else head
        self.time_code = TimeCode() if time_code is None else time_code
        self.bias = nn.Parameter(torch.zeros(causes, 1))
        self.register_buffer("code", torch.empty(0, width), persistent=False)
        self.register_buffer("baseline", None if baseline is None else baseline.clone())
        self._cuts = torch.empty(0, dtype=torch.float64, device="cpu")
        if next(encoder.parameters(), self.bias).dtype == torch.float64:
            self.double()

    @classmethod
    def paper(cls, in_features: int, dropout: float = 0.5, causes: int = 1) -> ISFNet:
        """The paper's net: E with 256, 512 and 256 units, H with 256, and Eq. 12 on positions.

        Arguments:
            in_features: the number of columns.
            dropout: the share of the encoder's units dropped in training.
            causes: the number of competing risks.

        Returns:
            An untrained net.
        """
        layers: list[nn.Module] = []
        for inputs, units in pairwise([in_features, *PAPER_UNITS]):
            layers += [nn.Linear(inputs, units), nn.LayerNorm(units), nn.GELU()]
            layers.append(_QuickDropout(dropout))
        width = PAPER_UNITS[-1]
        head = MLPHead(width, norm=True, causes=causes)
        time_code = TimeCode(span=None, base=PAPER_BASE)
        encoder = nn.Sequential(*layers)
        return cls(encoder, width, head, time_code, gain=1.0, causes=causes, finds_baseline=False)

    @property
    def cells(self) -> int:
        return max(self._cuts.numel() - 1, 0)

    @cached_property
    def grid(self) -> Grid:
        if not self.cells:
            raise ValueError(NO_GRID)
        cuts = self._cuts.ravel()
        return Grid.even_within_cells(cuts) if self._cuts.ndim == 1 else Grid(cuts)

    @property
    def predicting_encoder(self) -> Callable[..., Tensor]:
        return getattr(self.encoder, "predict", self.encoder)

    @property
    def logits_per_row(self) -> int:
        return self.causes * (2 * self.cells + 1)

    @property
    def cuts(self) -> np.ndarray | None:
        return self.grid.cuts.copy() if self.cells else None

    @cuts.setter
    def cuts(self, cuts: Vector) -> None:
        grid = Grid(cuts)
        untrained = self.is_untrained()
        if grid.cells != self.cells and not untrained:
            raise ValueError(
                f"This net was trained on {self.cells + 1} cuts, and cannot take {grid.cells + 1}. "
                "Give `duration_index=labtrans.cuts` when building the model; for finer "
                "predictions, use `times=` or `interpolate`."
            )
        nodes = 2 * grid.cells + 1
        if untrained and self._awaits_baseline:  # So that a copy made now has the same buffers.
            self.baseline = self.bias.new_zeros(self.causes, nodes)
        if self.baseline is not None and self.baseline.shape[-1] != nodes:
            raise ValueError("`baseline` was made on another grid. Use the same cuts for both.")
        # A trained net keeps its clock.
        self.set_extra_state(
            torch.from_numpy(grid.cuts.copy()).view((1, -1) if untrained else self._cuts.shape)
        )
        if untrained:
            nn.init.constant_(self.bias, self._neutral_bias())

    # Extra state, unlike a buffer, stays float64 under `.float()` and loads at any length. It holds
    # the cuts as a row [1, K + 1]; a plain vector is format 1, whose clock is even within cells.
    def get_extra_state(self) -> Tensor:
        return self._cuts

    def set_extra_state(self, state: Tensor) -> None:
        self._cuts = state.to("cpu", torch.float64, copy=True)
        vars(self).pop("grid", None)
        if self.cells:
            self.code = self._code(sub=1)

    def _save_to_state_dict(self, destination: dict, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # In the metadata, since much code takes every entry of a state_dict for a tensor.
        if metadata := getattr(destination, "_metadata", None):
            metadata[prefix.removesuffix(".")]["feature_names"] = self.feature_names

    def _load_from_state_dict(
        self, state_dict: dict, prefix: str, local_metadata: dict, *rest: object
    ) -> None:
        self.feature_names = local_metadata.get("feature_names") or self.feature_names
        if prefix + "bias" in state_dict:  # And not the encoder's weights alone.
            baseline = state_dict.get(prefix + "baseline")
            self.baseline = None if baseline is None else baseline.to(self.bias, copy=True)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    def __getstate__(self) -> dict[str, object]:
        # A file from `save_net` may hold only layers and tensors.
        return {name: value for name, value in super().__getstate__().items() if name != "grid"}

    def is_untrained(self) -> bool:
        """Whether the net is as it was built.

        Returns:
            False once it has a starting hazard, or loaded weights.
        """
        return bool(((self.bias - self._neutral_bias()).abs() < 1e-6).all())

    def start_at(self, rate: Tensor) -> None:
        """Start from a constant hazard.

        Arguments:
            rate: the events per cell, one for each cause.
        """
        with torch.no_grad():
            self.bias.copy_(inverse_softplus(rate).view(-1, 1))

    def start_from(self, target: tuple[Values, ...]) -> None:
        """Take the grid and the marginal hazard from the training rows, as `ISF.fit` does.

        Arguments:
            target: from `labtrans.fit_transform`.
        """
        self.settle_grid(list(recall(target)))
        rows = Target.read(as_batch(target, torch.float32, torch.device("cpu")))
        check_causes(int(rows.events.max()), self.causes)
        self.begin_fit(rows)

    def settle_grid(self, memories: list[np.ndarray]) -> None:
        """Take the targets' grid if the net has none, and refuse any other.

        Arguments:
            memories: the cuts that the targets remember.
        """
        if not self.cells:
            if not memories:
                raise ValueError(
                    "This target was copied, and no longer knows its grid. Pass "
                    "`duration_index=labtrans.cuts` to ISF, or set `net.cuts`."
                )
            self.cuts = memories[0]
        check_memories(memories, self.grid)

    def begin_fit(self, target: Target | None) -> None:
        """Take the clock on which targets are made and, if untrained, their marginal hazard.

        Arguments:
            target: training rows, if the net is to start from them.
        """
        if self._cuts.ndim == 1:
            self.set_extra_state(self._cuts[None])
        if target is None:
            return
        self.start_at(marginal_rate(target, self.causes))
        if self._awaits_baseline:
            self.baseline = baseline_offsets(target, self.grid, self.causes).to(self.bias)

    def forward(
        self, *input: Inputs, window: Tensor | None = None, **named: Inputs
    ) -> Tensor | tuple[Tensor, ...]:
        """The logits for training.

        Arguments:
            input, named: the encoder's arguments. A dict's entries reach it by keyword.
            window: [n, 2], each row's first node and the one past its last, if the caller reads
                no others. On the CPU, the result then ends with the last cell that any row reads.

        Returns:
            The logits, followed by any further outputs of the encoder.
        """
        encoded, *rest = encode(self.encoder, (*input, named), self.bias.dtype)
        nodes = None
        if window is not None and window.is_cpu:
            nodes = int(window.max()) | 1  # An odd number, so that the last cell is whole.
        logits = self._logits(encoded, 1, nodes, window)
        return (logits, *rest) if rest else logits

    def predict(
        self, *input: Inputs, sub: int = 1, nodes: int | None = None, **named: Inputs
    ) -> Tensor:
        """The logits alone.

        Arguments:
            input, named: the encoder's arguments, as for `forward`.
            sub: give them at the nodes of a grid this many times finer.
            nodes: give only so many, from the first.

        Returns:
            [n, causes, 2K * sub + 1].
        """
        encoded, *_ = encode(self.predicting_encoder, (*input, named), self.bias.dtype)
        return self._logits(encoded, sub, nodes, window=None)

    @property
    def _awaits_baseline(self) -> bool:
        return self.finds_baseline and (self.baseline is None or not self.baseline.any())

    def _neutral_bias(self) -> float:
        return -math.log(self.cells or 1)  # About one expected event over the grid.

    def _code(self, sub: int) -> Tensor:
        positions = torch.from_numpy(np.arange(2 * self.cells * sub + 1) / (2 * sub))
        return self.time_code(positions, self.cells, self.width).to(self.bias).contiguous()

    def _logits(
        self, encoded: Tensor, sub: int, nodes: int | None, window: Tensor | None
    ) -> Tensor:
        if not self.cells:
            raise ValueError(NO_GRID)
        if encoded.shape[1:] != (self.width,):
            raise ValueError(
                f"The encoder must return shape {[len(encoded), self.width]}, but returned "
                f"{list(encoded.shape)}. End it in `labtrans.out_features` units, or pass "
                f"ISFNet(encoder, width={encoded.shape[-1]}) as the net."
            )
        code = (self.code if sub == 1 else self._code(sub))[:nodes]
        offsets: Tensor = self.bias
        if self.baseline is not None:
            offsets = _refined(offsets + self.baseline, sub)[:, :nodes]
        logits = apply_head(self.head, self.gain * encoded, code, window)
        if logits.shape[1] != self.causes:
            raise ValueError(
                f"The head must return {self.causes} values a row, not {logits.shape[1]}."
            )
        return logits + offsets


def _refined(logits: Tensor, sub: int) -> Tensor:
    """Logits at the nodes of a grid `sub` times finer, with every cell's integral kept."""
    return logits if sub == 1 else inverse_softplus(refine_nodes(F.softplus(logits), sub))
