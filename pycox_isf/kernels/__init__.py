"""The one hot function, and the choice of who computes it."""

import torch
from torch import Tensor

from . import cpu, reference


def pair_logits(
    subjects: Tensor,
    nodes: Tensor,
    weight: Tensor,
    gain: Tensor | None = None,
    shift: Tensor | None = None,
    window: Tensor | None = None,
) -> Tensor:
    """`reference.pair_logits`, through a kernel where there is one.

    `window` [n, 2] holds each row's first node and the one past its last. The caller promises to
    read nothing outside it, and a kernel leaves zeros there.
    """
    inputs = subjects, nodes, weight, gain, shift
    single = subjects.dtype == nodes.dtype == weight.dtype == torch.float32
    if not (subjects.is_cpu and single) or reference.is_transformed(subjects, weight):
        return reference.pair_logits(*inputs)
    if window is None:
        window = torch.tensor([0, len(nodes)]).expand(len(subjects), 2)
    return cpu.PairLogits.apply(window, *inputs)
