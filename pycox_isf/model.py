"""The model that pycox users swap in."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torchtuples as tt
from torch import nn

from . import checks, optimizers, storage
from .fitting import Fitting
from .inputs import as_batch, match_columns
from .labels import LabTransISF
from .loss import ISFLoss
from .modes import evaluating
from .net import ISFNet
from .predictions import Interpolation, Predictions
from .reading import wants_numpy

Path = str | os.PathLike[str]


class ISF(Predictions, Fitting):
    """The Implicit Survival Function of Ling, Tan and Yan (IJCAI 2023), as a pycox model.

    Arguments:
        net: the encoder E(x), any module that ends in `labtrans.out_features` units; or a complete
            `ISFNet`.
        optimizer, device: as for any pycox model.
        duration_index: `labtrans.cuts`.
        loss: by default `ISFLoss()`.
        causes: `labtrans.causes`, for competing risks.

    >>> x, durations, events = np.eye(4), [1, 2, 3, 4], [1, 1, 0, 1]
    >>> labtrans = ISF.label_transform(epsilon=1.0)
    >>> target = labtrans.fit_transform(durations, events)
    >>> net = tt.practical.MLPVanilla(4, [8], labtrans.out_features)
    >>> model = ISF(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    >>> log = model.fit(x, target, epochs=2, verbose=False)
    >>> model.predict_surv_df(x, times=[0.5, 2.5]).shape
    (2, 4)
    """

    label_transform = LabTransISF
    net: ISFNet

    def __init__(
        self,
        net: Any,
        optimizer: Any = None,
        device: Any = None,
        duration_index: Any = None,
        loss: Any = None,
        *,
        causes: int | None = None,
    ) -> None:
        if isinstance(net, str | os.PathLike):
            net = storage.load_pickled(net)
        complete = net if isinstance(net, ISFNet) else ISFNet(net, causes=causes or 1)
        if causes not in (None, complete.causes):
            raise ValueError(f"This ISFNet has {complete.causes} causes. Build it with {causes=}.")
        if duration_index is not None:
            complete.cuts = duration_index
        super().__init__(complete, ISFLoss() if loss is None else loss, optimizer, device)

    @property
    def duration_index(self) -> Any:
        """The grid's cuts."""
        return self.net.cuts

    @duration_index.setter
    def duration_index(self, cuts: Any) -> None:
        self.net.cuts = cuts

    def interpolate(
        self, sub: int = 10, scheme: str = "const_pdf", duration_index: Any = None
    ) -> Interpolation:
        """Predict on a grid `sub` times finer: the paper's inference epsilon.

        The net itself gives the hazard there, so pycox's schemes all mean the same.
        """
        checks.choice(scheme, "scheme", ("const_pdf", "lin_surv", "const_hazard", "exp_surv"))
        if duration_index is not None and not np.array_equal(duration_index, self.duration_index):
            raise ValueError("The cuts are part of the model. Set `model.duration_index` first.")
        return Interpolation(self, sub)

    def save(self, path: Path) -> None:
        """Write the configuration, grid and weights to one file, atomically."""
        contents = storage.pack(self.net) | {"feature_names": self.net.feature_names}
        storage.write(path, "ISF", contents)

    @classmethod
    def load(
        cls, path: Path, net: nn.Module | None = None, optimizer: Any = None, device: Any = None
    ) -> "ISF":
        """Open a file from `save`, running none of its bytes as code.

        `net` is needed only for your own encoder or head: build it as you did for training.
        """
        contents = storage.read(path, "ISF")
        model = cls(storage.unpack(contents, net), optimizer, device)
        model.net.feature_names = contents["feature_names"]
        return model

    def load_net(self, path: Path, **kwargs: Any) -> nn.Module:
        """Replace the net with one from `save_net`, and point the optimiser at it."""
        old, self.net = self.net, storage.load_pickled(path, **kwargs).to(self.device)
        optimizers.repoint(self.optimizer, old, self.net)
        return self.net

    def load_model_weights(self, path: Path, **kwargs: Any) -> None:
        """Load weights and their grid, from whichever device they were saved on."""
        super().load_model_weights(path, **{"map_location": "cpu", **kwargs})

    def _batches(
        self, input: Any, batch_size: int, num_workers: int, **kwargs: Any
    ) -> Iterator[Any]:
        if not (tt.utils.is_dl(input) or isinstance(input, Iterator)):
            input = match_columns(input, self.net.feature_names)
            input = self.make_dataloader_predict(input, batch_size, False, num_workers, **kwargs)
        for batch in input:
            yield as_batch(batch, self.net.bias.dtype, self.device)

    def _predict_func(
        self,
        func: Any,
        input: Any,
        batch_size: int = 8224,
        numpy: bool | None = None,
        eval_: bool = True,
        grads: bool = False,
        to_cpu: bool = False,
        num_workers: int = 0,
        is_dataloader: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        """torchtuples' route to raw outputs, with our inputs and each module's mode kept."""
        numpy = wants_numpy(input, numpy)
        batches = self._batches(
            iter(input) if is_dataloader else input, batch_size, num_workers, **kwargs
        )
        device = "cpu" if numpy or to_cpu else self.device
        with torch.set_grad_enabled(grads), evaluating(self.net.modules() if eval_ else []):
            out = tt.tuplefy(
                [tt.tuplefy(func(*batch)).to_device(device) for batch in batches]
            ).cat()
        return (out.to_numpy() if numpy else out).val_if_single()

    def __getstate__(self) -> dict[str, Any]:
        # Callbacks and metrics may hold someone's rows, or closures.
        return {**self.__dict__, "callbacks": None, "metrics": self._setup_metrics()}
