"""The complete net: anyone's encoder, and an `ISFHead`."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.types import Inputs, Values, Vector
from ..data.frames import Names
from ..hazard.grid import Grid
from ..hazard.likelihood import inverse_softplus
from ..hazard.target import Target
from . import old_formats
from .dropout import _QuickDropout
from .encoding import encode
from .heads import MLPHead, TimeCode
from .isf_head import WIDTH, ISFHead

PAPER_UNITS = 256, 512, 256
PAPER_BASE = 10_000.0


class ISFNet(nn.Module):
    """The hazard's logit `H(E(x) + PE(t))` at Simpson's nodes, as [n, causes, 2K + 1].

    `ISF` gives the net its grid. For a training loop of your own, call `start_from` first.

    Arguments:
        encoder: any module from the inputs to [n, width] or, with competing risks, to
            [n, causes, width]. If it returns a tuple, the rest follows the logits to the loss, and
            predictions use its `predict` method where it has one. If it returns a dict, as Hugging
            Face's models do, the first matrix in it is taken.
        width: that of the time code and of H. `ISF.fit` projects an encoder of any other.
        head: an `ISFHead`, which then decides all that follows; or H alone, any module from
            [m, width] to [m, causes]. By default that is `MLPHead(width)`.
        time_code: by default `TimeCode()`.
        gain: multiplies the encoder's output. Below 1, the net is slower to overfit the
            covariates; the paper's is 1.
        baseline: fixed offsets to the logits, from `marginal_baseline`, so that the net need only
            scale the marginal hazard.
        causes: the number of competing risks.
        finds_baseline: without a `baseline`, take one from the rows of the first fit.
    """

    feature_names: Names = None  # Those of the frames that it was trained on.
    head: ISFHead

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
        if not isinstance(head, ISFHead):
            given = baseline is not None and bool(baseline.any())
            head = ISFHead(
                width,
                None,
                causes,
                per_cause=None,
                width=width,
                hazard=head,
                time_code=time_code,
                gain=gain,
                finds_baseline=finds_baseline and not given,
            )
            if baseline is not None:
                head.baseline = baseline.expand(causes, -1).clone()
        self.head = head
        if next(encoder.parameters(), head.bias).dtype == torch.float64:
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
    def causes(self) -> int:
        return self.head.causes

    @property
    def cells(self) -> int:
        return self.head.cells

    @property
    def grid(self) -> Grid:
        return self.head.grid

    @property
    def bias(self) -> Tensor:
        return self.head.bias

    @property
    def cuts(self) -> np.ndarray | None:
        return self.head.cuts

    @cuts.setter
    def cuts(self, cuts: Vector) -> None:
        self.head.cuts = cuts

    @property
    def predicting_encoder(self) -> Callable[..., Tensor]:
        return getattr(self.encoder, "predict", self.encoder)

    @property
    def logits_per_row(self) -> int:
        return self.causes * (2 * self.cells + 1)

    def is_untrained(self) -> bool:
        """Whether the net is as it was built.

        Returns:
            False once it has a starting hazard, or loaded weights.
        """
        return self.head.is_untrained()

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
        self.head.start_from(target)

    def forward(
        self,
        *input: Inputs,
        window: Tensor | None = None,
        _target: Target | None = None,
        **named: Inputs,
    ) -> Tensor | tuple[Tensor, ...]:
        """The logits for training.

        Arguments:
            input, named: the encoder's arguments. A dict's entries reach it by keyword.
            window: [n, 2], each row's first node and the one past its last, if the caller reads
                no others. On the CPU, the result then ends with the last cell that any row reads.
            _target: for `ISF`, which then gets the mean loss instead, from the fused kernel.

        Returns:
            The logits, followed by any further outputs of the encoder.
        """
        encoded, *rest = encode(self.encoder, (*input, named), self.bias.dtype)
        rows, leading = self.head._rows(encoded)
        if _target is not None:
            if rest or len(rows) != len(_target):
                raise ValueError(
                    f"The encoder returned {1 + len(rest)} outputs for {len(_target)} outcomes, "
                    f"the first {list(encoded.shape)}. The loss takes one encoding for each."
                )
            return self.head._loss(rows, _target, 1 / len(rows))
        logits = self.head._logits(rows, window=window)
        logits = logits.unflatten(0, leading) if len(leading) > 1 else logits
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
        return self.head._logits(self._subjects(*input, named), sub, nodes)

    def _subjects(self, *input: Inputs) -> Tensor:
        """The encodings for predictions, as the head takes them."""
        encoded, *_ = encode(self.predicting_encoder, input, self.bias.dtype)
        rows, leading = self.head._rows(encoded)
        if len(leading) > 1:
            raise ValueError(
                f"The encoder returned {list(encoded.shape)}, and these predictions need one "
                "vector a subject. For a forecast at every step, call `model.net.head(encoded)`."
            )
        return rows

    def _save_to_state_dict(self, destination: dict, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # In the metadata, since much code takes every entry of a state_dict for a tensor.
        if metadata := getattr(destination, "_metadata", None):
            metadata[prefix.removesuffix(".")]["feature_names"] = self.feature_names

    def _load_from_state_dict(
        self, state_dict: dict, prefix: str, local_metadata: dict, *rest: object
    ) -> None:
        self.feature_names = local_metadata.get("feature_names") or self.feature_names
        head = self.head
        old_formats.migrate_weights(state_dict, prefix, head)
        if prefix + "head.bias" in state_dict:  # A fit may have added a projection.
            projection = state_dict.get(prefix + "head.projection.weight")
            width = head.width if projection is None else projection.shape[1]
            if width != head.in_features:
                head._take_width(width)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    def __setstate__(self, state: dict) -> None:
        super().__setstate__(old_formats.migrate_pickle(state))
