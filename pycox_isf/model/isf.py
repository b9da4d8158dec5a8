"""The model that pycox users swap in."""

import copy
import json
import os
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
import torchtuples as tt
from torch import Tensor, nn
from torchtuples import TupleTree

from .._utils import validation
from .._utils.class_only import class_only
from .._utils.eval_mode import evaluating
from .._utils.types import Device, File, Inputs, Path, Values, Vector
from ..data.frames import check_names, match_columns
from ..data.tensors import as_batch
from ..hazard.grid import Grid
from ..hazard.memory import recall
from ..net.isf_net import ISFNet
from ..net.loss import ISFLoss
from . import examples, optimizers, storage
from .inference import BATCH_SIZE, RunOptions
from .labels import LabTransISF
from .loaders import names_in
from .pickled_nets import load_pickled
from .pycox_predictions import Interpolation, PycoxPredictions
from .training import Metric, Optimizer, Training

SCHEMES = "const_pdf", "lin_surv", "const_hazard", "exp_surv"


class ISF(PycoxPredictions, Training):
    """The Implicit Survival Function of Ling, Tan and Yan (IJCAI 2023), as a pycox model.

    Arguments:
        net: the encoder E(x), any module that gives a vector for each subject; a complete
            `ISFNet`; or the path of a file from `save_net`.
        optimizer, device: as for any pycox model.
        duration_index: `labtrans.cuts`; by default those that the first target remembers.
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

    def __init__(
        self,
        net: nn.Module | Path,
        optimizer: Optimizer | None = None,
        device: Device = None,
        duration_index: Vector | None = None,
        loss: Metric | None = None,
        *,
        causes: int | None = None,
    ) -> None:
        if isinstance(net, str | os.PathLike):
            net = load_pickled(net)
        if isinstance(original := getattr(net, "_orig_mod", None), ISFNet):  # From torch.compile.
            net = original
        complete = net if isinstance(net, ISFNet) else ISFNet(net, causes=causes or 1)
        if causes not in (None, complete.causes):
            raise ValueError(f"This ISFNet has {complete.causes} causes. Build it with {causes=}.")
        if duration_index is not None:
            complete.cuts = duration_index
        super().__init__(complete, ISFLoss() if loss is None else loss, optimizer, device)

    @property
    def duration_index(self) -> np.ndarray | None:
        """The grid's cuts."""
        return self.net.cuts

    @duration_index.setter
    def duration_index(self, cuts: Vector) -> None:
        self.net.cuts = cuts

    def transfer(self, target: tuple[Values, ...], duration_index: Vector | None = None) -> Self:
        """A copy for a new cohort, ready to fine-tune.

        It keeps the encoder and H, and takes the cohort's grid and marginal hazard. Its optimiser
        has the same settings, and no history.

        Arguments:
            target: the new cohort's, from a transform of its own.
            duration_index: that transform's cuts, if the target is a copy that has lost them.

        Returns:
            The new model. This one is left as it was.
        """
        cuts = next(recall(target), None) if duration_index is None else duration_index
        if cuts is None:
            raise ValueError("This target no longer knows its grid. Pass `duration_index`.")
        model = copy.deepcopy(self)
        head = model.net.head
        head._lay(Grid(cuts).cuts[None])
        head.finds_baseline = True
        head.start_from(target)
        model.optimizer.optimizer.state.clear()
        for group in model.optimizer.param_groups:
            group["lr"] = group.get("initial_lr", group["lr"])  # A scheduler may have lowered it.
        model._init_train_log()
        return model

    def interpolate(
        self, sub: int = 10, scheme: str = "const_pdf", duration_index: Vector | None = None
    ) -> Interpolation:
        """Predict on a finer grid: the paper's inference epsilon.

        Arguments:
            sub: the new cells in each of the model's.
            scheme: any of pycox's. The net itself gives the hazard, so they all mean the same.
            duration_index: the model's own cuts, if given.

        Returns:
            An object with all of the model's predictions.
        """
        validation.choice(scheme, "scheme", SCHEMES)
        if duration_index is not None and not np.array_equal(duration_index, self._grid.cuts):
            raise ValueError("The cuts are part of the model. Set `model.duration_index` first.")
        return Interpolation(self, sub)

    def save(self, path: Path) -> None:
        """Write the configuration, grid and weights to one file, atomically.

        Arguments:
            path: the file to write.
        """
        contents = storage.pack("ISF", self.net)
        contents["feature_names"] = self.net.feature_names
        storage.write(path, contents)

    def export_onnx(
        self, path: Path, times: Vector | None = None, example: Inputs | None = None
    ) -> None:
        """Write the model as an ONNX graph, to serve without torch. It needs the `onnx` extra.

        The inputs are the encoder's: `input`, or `input_0` and so on, or a dict's keys. The outputs
        are `survival` [subjects, times] and, with competing risks, `incidence` [subjects, causes,
        times].

        Arguments:
            path: the file to write.
            times: when to evaluate; `prediction_times` by default. The file's metadata lists them.
            example: some rows of input. It is needed only if the model was loaded, or trained in
                your own loop, and its encoder takes anything but one table.
        """
        from . import onnx_graph

        at = self._times(times)
        if example is None:
            rows = self._example or examples.one_table(self.net)
        else:
            rows = examples.blank(next(self._batches(example, RunOptions())))
        model = onnx_graph.trace(self.net, at, examples.for_export(self.net, rows))
        if self.net.feature_names:
            model.metadata_props.add(key="columns", value=json.dumps(self.net.feature_names))
        names = list(examples.input_names(rows))
        onnx_graph.write(path, model, onnx_graph.named_inputs(model, names))

    @class_only
    def load(
        cls,
        path: File,
        net: nn.Module | None = None,
        optimizer: Optimizer | None = None,
        device: Device = None,
    ) -> Self:
        """Open a file from `save`, running none of its bytes as code.

        Arguments:
            path: the file.
            net: your own encoder, or with your own head the whole `ISFNet`, built as for training.
                Other nets need none.
            optimizer, device: as for a new model.

        Returns:
            The saved model.
        """
        contents = storage.read(path, "ISF")
        model = cls(storage.unpack(contents, net), optimizer, device)
        model.net.feature_names = contents["feature_names"]
        return model

    def load_net(self, path: File, **kwargs: Any) -> ISFNet:
        """Replace the net, and point the optimiser at the new one.

        Arguments:
            path: a file from `save_net`.
            kwargs: for `torch.load`.

        Returns:
            The new net.
        """
        old = self.net
        self.net = load_pickled(path, **kwargs).to(self.device)
        self._example = None
        optimizers.repoint(self.optimizer, old, self.net)
        return self.net

    def load_model_weights(self, path: File, **kwargs: Any) -> None:
        """Load weights with their grid and column names, from whichever device they were saved on.

        Arguments:
            path: a file from `save_model_weights`.
            kwargs: for `torch.load`.
        """
        super().load_model_weights(path, **{"map_location": "cpu", "mmap": False, **kwargs})

    # torchtuples would choose between arrays and tensors itself, and knows fewer kinds of input.
    def predict(
        self,
        input: Inputs,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Values | TupleTree:
        numpy = RunOptions(numpy=numpy).wants_numpy(input)
        return super().predict(input, batch_size, numpy, *args, **kwargs)

    def predict_net(
        self,
        input: Inputs,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Values | TupleTree:
        numpy = RunOptions(numpy=numpy).wants_numpy(input)
        return super().predict_net(input, batch_size, numpy, *args, **kwargs)

    def _batches(self, input: Inputs, run: RunOptions, **kwargs: Any) -> Iterator[TupleTree]:
        if not (tt.utils.is_dl(input) or isinstance(input, Iterator)):
            input = self.make_dataloader_predict(
                match_columns(input, self.net.feature_names),
                run.batch_size,
                shuffle=False,
                num_workers=run.num_workers,
                **kwargs,
            )
        check_names(names_in(input), self.net.feature_names)
        for batch in input:
            yield as_batch(
                match_columns(batch, self.net.feature_names), self.net.bias.dtype, self.device
            )

    def _predict_func(
        self,
        func: Callable[..., Tensor],
        input: Inputs,
        batch_size: int = BATCH_SIZE,
        numpy: bool | None = None,
        eval_: bool = True,
        grads: bool = False,
        to_cpu: bool = False,
        num_workers: int = 0,
        is_dataloader: bool | None = None,
        **kwargs: Any,
    ) -> Values | TupleTree:
        """torchtuples' route to raw outputs, with our inputs and each module's mode kept."""
        run = RunOptions(batch_size=batch_size, num_workers=num_workers)
        batches = self._batches(iter(input) if is_dataloader else input, run, **kwargs)
        device = "cpu" if numpy or to_cpu else self.device
        with torch.set_grad_enabled(grads), evaluating(self.net.modules() if eval_ else []):
            outputs = [tt.tuplefy(func(*batch)).to_device(device) for batch in batches]
            joined = tt.tuplefy(outputs).cat()
        return (joined.to_numpy() if numpy else joined).val_if_single()

    def __getstate__(self) -> dict[str, object]:
        # Callbacks and metrics may hold someone's rows, or closures.
        return {**self.__dict__, "callbacks": None, "metrics": self._setup_metrics()}
