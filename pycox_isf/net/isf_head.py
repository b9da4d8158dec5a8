"""The survival head for any torch model: a grid, the marginal hazard, the time code and H."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._utils.devices import has_float64
from .._utils.tracing import can_read
from .._utils.types import Values, Vector
from .._utils.validation import choice, count
from ..data.tensors import as_batch, as_tensor
from ..hazard.grid import Grid
from ..hazard.likelihood import inverse_softplus, log_likelihood
from ..hazard.memory import check_memories, recall
from ..hazard.nodes import refine_nodes
from ..hazard.target import Target
from .baseline import baseline_offsets
from .forecast import Forecast
from .heads import MLPHead, TimeCode, custom_logits, stock_logits
from .kernels.step import FusedLoss, Operands, Task
from .marginal import marginal_hazard, marginal_rate

WIDTH = 32
MAX_HEAPS = 63  # The largest get embeddings. Row 0 of their table is for all other nodes.
NO_GRID = "The net has no grid. Pass `duration_index=labtrans.cuts` to ISF."


class ISFHead(nn.Module):
    """From encodings to survival curves, by the hazard `softplus(H(gain * E + PE(t)) + b(t))`.

    `b` is the marginal hazard, which `start_from` finds. Where that has a heap, a learned embedding
    joins the time code, so that each subject may have its own. The state is plain tensors.

    Arguments:
        in_features: the width of the encodings. They may have any leading axes.
        cuts: `labtrans.cuts`; None takes them from the target of `start_from`.
        causes: the number of competing risks.
        per_cause: each cause has its own encoding, as [..., causes, in_features]. None, for
            `ISFNet`, reads any [n, causes, in_features] so.
        width: that of the time code and of H. Encodings of another width are projected to it.
        hazard: H, any module from [m, width] to [m, causes]; by default an `MLPHead`.
        time_code: by default `TimeCode()`.
        gain: multiplies the encodings. Below 1, the net is slower to overfit the covariates; the
            paper's is 1.
        finds_baseline: False starts from a constant hazard, as the paper does.

    >>> from pycox_isf import LabTransISF
    >>> labtrans = LabTransISF()
    >>> target = labtrans.fit_transform([2, 3, 5, 8], [1, 0, 1, 1])
    >>> head = ISFHead(768, labtrans.cuts)
    >>> head.start_from(target)
    >>> encoded = torch.randn(4, 768)
    >>> head.loss(encoded, *target).backward()
    >>> head(encoded).survival([1, 4]).shape
    torch.Size([4, 2])
    """

    knots: Tensor  # The cuts as a float64 row. A plain vector has the clock of file format 1.
    code: Tensor
    baseline: Tensor
    heap_of_node: Tensor
    _is_smooth = False

    def __init__(
        self,
        in_features: int,
        cuts: Vector | None,
        causes: int = 1,
        *,
        per_cause: bool | None = False,
        width: int = WIDTH,
        hazard: nn.Module | None = None,
        time_code: TimeCode | None = None,
        gain: float = 0.25,
        finds_baseline: bool = True,
    ) -> None:
        super().__init__()
        self.causes = count(causes, "causes")
        self.per_cause = per_cause
        self.width = count(width, "width")
        self.gain = gain
        self.finds_baseline = finds_baseline
        self.hazard = MLPHead(width, causes=causes) if hazard is None else hazard
        self.time_code = TimeCode() if time_code is None else time_code
        self.bias = nn.Parameter(torch.zeros(causes, 1))
        self.heaps = nn.Parameter(torch.zeros(MAX_HEAPS + 1, width))
        self._take_width(count(in_features, "in_features"))
        self._first_knots = [] if cuts is None else Grid(cuts).cuts.tolist()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to the constructor's grid, with a constant hazard. Layers reset themselves."""
        self._lay(np.array([self._first_knots]))
        nn.init.constant_(self.bias, self._neutral_bias)
        nn.init.zeros_(self.heaps)

    @property
    def in_features(self) -> int:
        return self.width if self.projection is None else self.projection.in_features

    @property
    def cells(self) -> int:
        return max(self.knots.shape[-1] - 1, 0)

    @property
    def grid(self) -> Grid:
        if not self.cells:
            raise ValueError(NO_GRID)
        return _grid(self.knots.cpu().double().numpy().tobytes(), self.knots.ndim == 1)

    @property
    def cuts(self) -> np.ndarray | None:
        """The grid's times. Once trained, a head takes new ones only as a change of unit."""
        return self.grid.cuts.copy() if self.cells else None

    @cuts.setter
    def cuts(self, cuts: Vector) -> None:
        grid = Grid(cuts)
        if self.is_untrained() and grid.cells != self.cells:
            baseline = self.baseline
            given = not baseline.is_meta and baseline.any()
            if given and baseline.shape[-1] != 2 * grid.cells + 1:
                raise ValueError("`baseline` was made on another grid. Use the same cuts for both.")
            self._lay(grid.cuts[None])
            self.baseline = baseline if given else self.baseline
            nn.init.constant_(self.bias, self._neutral_bias)
        elif self.is_untrained() or grid.is_rescaled(self.grid):
            self.knots = (
                torch.from_numpy(grid.cuts.copy()).view_as(self.knots).to(self.knots.device)
            )
        else:
            raise ValueError(
                f"This net was trained on {self.cells + 1} cuts up to {self.grid.end:g}, and takes "
                "others only as a change of unit. For a new cohort, use `model.transfer(target)`; "
                "for finer predictions, `times=` or `interpolate`."
            )

    def is_untrained(self) -> bool:
        """Whether the head is as it was built.

        Returns:
            False once it has a starting hazard, or loaded weights.
        """
        if self.bias.is_meta:  # As Hugging Face builds a model that it will load.
            return True
        neutral = torch.tensor(self._neutral_bias, device="cpu")
        casts = [neutral.to(kind).item() for kind in (torch.float32, torch.half, torch.bfloat16)]
        return any(bool(((self.bias - value).abs() < 1e-6).all()) for value in casts)

    def start_from(self, target: tuple[Values, ...]) -> None:
        """Take the marginal hazard, and its heaps, from the training rows.

        Arguments:
            target: from `labtrans.fit_transform`.
        """
        if not (self.knots.diff() > 0).all():  # A checkpoint without a head leaves bare memory.
            self.reset_parameters()
        self._settle_grid(recall(target))
        self._start(Target.read(as_batch(target, torch.float32, torch.device("cpu"))))

    def forward(self, encoded: Tensor) -> Forecast:
        """The curves of `encoded` [..., in_features]."""
        rows, leading = self._rows(encoded)
        return Forecast(self._logits(rows).reshape(*leading, *self.baseline.shape), self.grid)

    def loss(
        self,
        encoded: Tensor,
        bounds: Values,
        events: Values,
        weights: Values | None = None,
        *,
        mask: Values | None = None,
        reduction: str = "mean",
    ) -> Tensor:
        """The negative log-likelihood, for any censoring: `head.loss(encoded, *target)`.

        Arguments:
            encoded: [..., in_features].
            bounds, events, weights: the target, with the same leading axes.
            mask: [...], False for padding. What lies there is never read, and may be NaN.
            reduction: "mean" over the entries that are not masked, "sum" or "none".

        Returns:
            A scalar or, for "none", [...].
        """
        choice(reduction, "reduction", ("mean", "sum", "none"))
        if self.cells and not torch.compiler.is_compiling() and can_read(as_tensor(bounds)):
            for cuts in recall(bounds):
                check_memories([cuts], self.grid)
        given = [as_tensor(part) for part in (bounds, events, weights) if part is not None]
        parts = [part.to(encoded.device) for part in given]
        if mask is not None:
            mask = as_tensor(mask).to(encoded.device, torch.bool)
            _check_axes("mask", mask.shape, parts[1].shape)
            encoded, *parts = (_blanked(part, mask) for part in (encoded, *parts))
        rows, leading = self._rows(encoded)
        _check_axes("target", given[1].shape, leading)
        target = Target.read(parts)
        if reduction == "none":
            return self._terms(self._logits(rows, window=target.window), target).reshape(leading)
        if reduction == "sum":
            return self._loss(rows, target, 1.0)
        if mask is None:
            return self._loss(rows, target, 1 / max(len(target), 1))
        return self._loss(rows, target, 1.0) / mask.sum().clamp(min=1)

    def _loss(self, rows: Tensor, target: Target, factor: float) -> Tensor:
        """`factor` times the weighted sum of the rows' losses; in one kernel where that can be."""
        if type(self.hazard) is MLPHead and rows.is_cpu:
            operands = self.hazard._operands(rows, self._code(), self.bias + self.baseline)
            tensors = [tensor for tensor in operands if tensor is not None]
            if _can_fuse(tensors, target):

                def plain(*operands: Tensor) -> Tensor:
                    logits = stock_logits(Operands(*operands), self.gain, None)
                    return factor * self._terms(logits, target).sum()

                target.check(self.cells, self.causes)
                learning = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
                return FusedLoss.apply(Task(target, factor, learning), self.gain, plain, *operands)
        return factor * self._terms(self._logits(rows, window=target.window), target).sum()

    @staticmethod
    def _terms(logits: Tensor, target: Target) -> Tensor:
        terms = -log_likelihood(logits, target)
        return terms if target.weights is None else terms * target.weights

    def _rows(self, encoded: Tensor) -> tuple[Tensor, torch.Size]:
        """The encodings as [rows, causes or 1, width], and their leading axes."""
        if not self.cells:
            raise ValueError(NO_GRID)
        per_cause = self.per_cause
        if per_cause is None:
            per_cause = encoded.ndim == 3 and encoded.shape[1] == self.causes
        own = (self.causes, self.in_features) if per_cause else (self.in_features,)
        if encoded.shape[-len(own) :] != own:
            raise ValueError(
                f"The head takes encodings whose shape ends in {list(own)}, not "
                f"{list(encoded.shape)}. Build it with that width."
            )
        rows = encoded.reshape(-1, self.causes if per_cause else 1, self.in_features)
        leading = encoded.shape[: -len(own)]
        return (rows if self.projection is None else self.projection(rows)), leading

    def _logits(
        self, rows: Tensor, sub: int = 1, nodes: int | None = None, window: Tensor | None = None
    ) -> Tensor:
        """[rows, causes, nodes]. Outside a row's `window` they mean nothing."""
        if window is not None and can_read(window) and len(window):
            nodes = int(window.max()) | 1  # An odd number, so that the last cell is whole.
        code = self._code(sub)[:nodes]
        offsets = _refined(self.bias + self.baseline, sub)[:, :nodes]
        if type(self.hazard) is MLPHead:
            return stock_logits(self.hazard._operands(rows, code, offsets), self.gain, window)
        return custom_logits(self.hazard, self.gain * rows, code, self.causes) + offsets

    def _code(self, sub: int = 1) -> Tensor:
        """The time code [nodes, width] on a grid `sub` times finer, with the heaps' embeddings."""
        if sub == 1 and self._is_smooth:
            return self.code
        if sub == 1:
            return self.code + F.embedding(self.heap_of_node, self.heaps, padding_idx=0)
        inside = self.heap_of_node[1::2, None].expand(-1, 2 * sub - 1)
        heap_of_node = F.pad(F.pad(inside, (1, 0)).flatten(), (0, 1))
        return self._smooth_code(sub) + F.embedding(heap_of_node, self.heaps, padding_idx=0)

    @contextmanager
    def _sparing_heaps(self) -> Iterator[None]:
        """Embeddings that no heap uses need take no part in the steps of a fit."""
        self._is_smooth = not self.heap_of_node.any()
        try:
            yield
        finally:
            del self._is_smooth

    def _smooth_code(self, sub: int) -> Tensor:
        positions = torch.from_numpy(np.arange(2 * self.cells * sub + 1) / (2 * sub))
        return self.time_code(positions, self.cells or 1, self.width).to(self.bias).contiguous()

    @property
    def _neutral_bias(self) -> float:
        return -math.log(self.cells or 1)  # About one expected event over the grid.

    def _take_width(self, in_features: int) -> None:
        like = {"device": self.bias.device, "dtype": self.bias.dtype}
        same = in_features == self.width
        self.projection = None if same else nn.Linear(in_features, self.width, **like)  # type: ignore[arg-type]

    def _lay(self, knots: np.ndarray) -> None:
        """Take a grid, with a flat marginal hazard and no heaps."""
        self.register_buffer("knots", _placed(torch.from_numpy(knots.copy()), self.bias.device))
        self.register_buffer("code", self._smooth_code(sub=1))
        self.register_buffer("baseline", self.bias.new_zeros(self.causes, len(self.code)))
        self.register_buffer("heap_of_node", self.bias.new_zeros(len(self.code), dtype=torch.int64))

    def _settle_grid(self, remembered: Iterable[np.ndarray]) -> None:
        """Take the targets' grid if the head has none, and refuse any other."""
        memories = list(remembered)
        if not self.cells:
            if not memories:
                raise ValueError(
                    "This target was copied, and no longer knows its grid. Pass "
                    "`duration_index=labtrans.cuts` to ISF, or set the net's `cuts`."
                )
            self.cuts = memories[0]
        check_memories(memories, self.grid)
        if self.knots.ndim == 1:  # Targets are made on today's clock.
            self.knots = self.knots[None]

    @torch.no_grad()
    def _start(self, target: Target) -> None:
        target.check(self.cells, self.causes)
        self.bias.copy_(inverse_softplus(marginal_rate(target, self.causes))[:, None].float())
        if not self.finds_baseline:
            return
        marginal = marginal_hazard(target, self.grid, self.causes)
        self.baseline.copy_(baseline_offsets(marginal.rates, target))
        cells = np.sort(marginal.largest_heaps(MAX_HEAPS))
        heap_of_node = np.zeros(len(self.code), np.int64)
        heap_of_node[2 * cells + 1] = 1 + np.arange(len(cells))  # A cell's ends are shared.
        self.heap_of_node.copy_(torch.from_numpy(heap_of_node))
        self.heaps.zero_()

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value for name, value in super().__getstate__().items() if name != "_is_smooth"
        }

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The cuts stay float64 under `.float()` and `.half()`."""
        knots, self._buffers["knots"] = self.knots, None
        try:
            return super()._apply(fn, recurse)
        finally:
            self.knots = fn(knots) if knots.is_meta else _placed(knots, self.bias.device)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *rest: object) -> None:
        """A state may have any grid."""
        knots = state_dict.get(prefix + "knots", self.knots)
        if knots.shape != self.knots.shape:
            self._lay(knots.cpu().numpy())
        super()._load_from_state_dict(state_dict, prefix, *rest)


@lru_cache(16)
def _grid(cuts: bytes, even_within_cells: bool) -> Grid:
    """Found by value, since loaders write a buffer without telling its module."""
    times = np.frombuffer(cuts)
    return Grid.even_within_cells(times) if even_within_cells else Grid(times)


def _placed(knots: Tensor, device: torch.device) -> Tensor:
    return knots.to(device if has_float64(device) else "cpu")


def _can_fuse(tensors: list[Tensor], target: Target) -> bool:
    return (
        all(tensor.dtype == torch.float32 for tensor in tensors)
        and can_read(*tensors, target.bounds)
        and not any(part.requires_grad for part in target.parts)
        and not torch.is_autocast_enabled("cpu")
    )


def _check_axes(name: str, found: torch.Size, expected: torch.Size) -> None:
    if [size for size in found if size != 1] != [size for size in expected if size != 1]:
        raise ValueError(
            f"The {name} has leading axes {list(found)}, where {list(expected)} are needed. Give "
            "one outcome for each encoding."
        )


def _blanked(values: Tensor, mask: Tensor) -> Tensor:
    """Zeros are an outcome that adds nothing, and cost the kernel least."""
    return values.reshape(mask.numel(), -1).where(mask.reshape(-1, 1), 0).view(values.shape)


def _refined(logits: Tensor, sub: int) -> Tensor:
    """Logits at the nodes of a grid `sub` times finer, with every cell's integral kept."""
    return logits if sub == 1 else inverse_softplus(refine_nodes(F.softplus(logits), sub))
