"""What an `ISFHead` returns: curves that answer every question, with gradients."""

import numpy as np
from torch import Tensor

from .._utils import validation
from .._utils.devices import moved
from .._utils.types import Vector
from ..hazard.curves import Curves, levels_of, warn_if_far
from ..hazard.grid import Grid
from ..hazard.likelihood import at_least_float32


class Forecast:
    """The distribution of the event time, for each encoding.

    Every answer has the encodings' leading axes, and is differentiable in them and in the head's
    weights. Times are in the unit of the cuts. `given` is a time survived so far: one for all, or
    one for each encoding. With competing risks, all but `incidence` concern the first event.

    Arguments:
        logits: [..., causes, 2K + 1].
        grid: the head's.
    """

    def __init__(self, logits: Tensor, grid: Grid) -> None:
        self.logits = at_least_float32(logits)
        self.shape = logits.shape[:-2]
        self._curves = Curves(logits.reshape(-1, *logits.shape[-2:]), grid)

    def survival(self, times: Vector, given: Vector | None = None) -> Tensor:
        """The probability of being event-free.

        Arguments:
            times: when to evaluate.
            given: a time survived so far.

        Returns:
            [..., len(times)].
        """
        return self._shaped(self._curves.survival(self._shared(times), self._own(given)), times)

    def hazard(self, times: Vector, cause: int | None = None) -> Tensor:
        """The hazard, as a rate per unit of time.

        Arguments:
            times: when to evaluate.
            cause: one of the competing causes; by default all together.

        Returns:
            [..., len(times)].
        """
        validation.choice(cause, "cause", (None, *range(1, self.logits.shape[-2] + 1)))
        return self._shaped(self._curves.hazard(self._shared(times), cause), times)

    def incidence(self, times: Vector, given: Vector | None = None) -> Tensor:
        """The cumulative incidence of each cause.

        Arguments:
            times: when to evaluate.
            given: a time survived so far.

        Returns:
            [..., causes, len(times)].
        """
        return self._shaped(self._curves.incidence(self._shared(times), self._own(given)), times)

    def quantile(self, q: Vector = 0.5, given: Vector | None = None) -> Tensor:
        """The time by which the event has probability `q`.

        Arguments:
            q: one probability or several.
            given: a time survived so far.

        Returns:
            [...] for one `q`, and [..., len(q)] for several.
        """
        times = self._curves.invert(levels_of(q), self._own(given))
        warn_if_far(self._curves.grid, times, "quantiles")
        return self._shaped(times, q)

    def rmst(self, horizon: Vector, given: Vector | None = None) -> Tensor:
        """The restricted mean survival time: the area under the curve from 0 to `horizon`.

        Arguments:
            horizon: one for all, or one for each encoding.
            given: a time survived so far.

        Returns:
            [...].
        """
        ends = np.asarray(self._own(horizon, "horizon"))
        return self._shaped(self._curves.restricted_mean(ends, self._own(given))[:, None], 0)

    def _shared(self, times: Vector, name: str = "times") -> np.ndarray:
        at = validation.non_negative(times, name)
        warn_if_far(self._curves.grid, at, "requested times")
        return at

    def _own(self, times: Vector | None, name: str = "given") -> np.ndarray | None:
        if times is None:
            return None
        values = validation.as_array(times)
        if not values.ndim:
            return self._shared(values, name)
        if values.shape != self.shape:
            raise ValueError(f"`{name}` must be one time, or have shape {list(self.shape)}.")
        return self._shared(values.ravel(), name)[:, None]

    def _shaped(self, answers: Tensor, asked: Vector) -> Tensor:
        """A single time or probability has no axis."""
        answers = answers if validation.as_array(asked).ndim else answers[..., 0]
        answers = answers.reshape(self.shape + answers.shape[1:])
        return moved(answers.to(self.logits.dtype), self.logits.device)
