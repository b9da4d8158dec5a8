"""`ISFHead` in other people's models, loops and files."""

import copy

import numpy as np
import pytest
import torch
from safetensors.torch import load_model, save_model
from torch import nn
from torch.func import functional_call, grad, vmap

from pycox_isf import ISF, ISFHead, ISFLoss, ISFNet, LabTransISF, competing_risks


@pytest.fixture
def outcomes(rng):
    """[subjects, steps], with a heap at 3."""
    durations = np.where(rng.random((40, 5)) < 0.3, 3, rng.exponential(5, (40, 5)))
    return competing_risks(durations, rng.integers(3, size=(40, 5)))


@pytest.fixture
def target(outcomes):
    return LabTransISF().fit_transform(outcomes)


@pytest.fixture
def head(target):
    head = ISFHead(6, None, causes=2)
    head.start_from(target)
    assert head.heap_of_node.any()
    nn.init.normal_(head.heaps[1:])
    return head


def test_every_answer_is_the_models_with_the_leading_axes_kept(head):
    encoded, given, times = torch.randn(4, 5, 6), torch.rand(4, 5), [1.0, 3.0, 7.0]
    curves, rows = head(encoded), encoded.flatten(0, 1)
    model, flat = ISF(ISFNet(nn.Identity(), head=head), device="cpu"), given.flatten()
    pairs = [
        (curves.survival(times, given), model.predict_surv(rows, times=times, given=flat)),
        (curves.survival(3), model.predict_surv(rows, times=3)[:, 0]),
        (curves.hazard(times, 2), model.predict_hazard(rows, times=times, cause=2)),
        (curves.incidence(times), model.predict_cif(rows, times=times).permute(2, 0, 1)),
        (curves.quantile([0.2, 0.5], 1), model.predict_quantile(rows, [0.2, 0.5], given=1)),
        (curves.rmst(5 + given), model.predict_rmst(rows, 5 + flat)),
    ]
    for found, expected in pairs:
        torch.testing.assert_close(found, expected.unflatten(0, (4, 5)).float())
    assert head(encoded[0, 0]).survival(times).shape == (3,)


@pytest.mark.parametrize(
    ("name", "argument"),
    [("survival", [1, 4]), ("hazard", 2), ("incidence", [4]), ("quantile", 0.4), ("rmst", 6)],
)
def test_every_answer_has_its_gradient(head, name, argument):
    encoded = torch.randn(2, 6, dtype=torch.float64, requires_grad=True)
    head.double()
    assert torch.autograd.gradcheck(lambda x: getattr(head(x), name)(argument), encoded)


def test_padding_is_never_read(head, outcomes, rng):
    mask = np.arange(5) < rng.integers(1, 6, (40, 1))
    durations, events = np.where(mask, outcomes.lower, np.nan), outcomes.cause > 0
    padded = LabTransISF(head.cuts).fit_transform(durations, events, mask=mask)
    rows = LabTransISF(head.cuts).fit_transform(durations[mask], events[mask])
    encoded = torch.randn(40, 5, 6).where(torch.tensor(mask)[..., None], torch.nan)
    padded[0][~mask] = np.nan
    for reduction in "mean", "sum":
        expected = head.loss(encoded[mask], *rows, reduction=reduction)
        found = head.loss(encoded, *padded, mask=mask, reduction=reduction)
        torch.testing.assert_close(found, expected)
    each = head.loss(encoded, *padded, mask=mask, reduction="none")
    assert not each[~mask].any()
    torch.testing.assert_close(each.sum(), found)
    (found + each.sum()).backward()
    assert all(weights.grad.isfinite().all() for weights in head.parameters())


def test_one_encoding_a_cause(target):
    head = ISFHead(6, None, causes=2, per_cause=True)
    head.start_from(target)
    encoded = torch.randn(3, 2, 6)
    changed = encoded + torch.tensor([0, 1])[:, None]
    before, after = (head(own).logits for own in (encoded, changed))
    assert (before == after).all(2).all(0).tolist() == [True, False]


def test_per_sample_gradients(head, target):
    rows = torch.randn(8, 6), *(torch.tensor(part[:8, 0]) for part in target)
    net = ISFNet(nn.Identity(), head=head)

    def loss(weights, x, *target):
        return ISFLoss()(functional_call(net, weights, x[None]), *(part[None] for part in target))

    found = vmap(grad(loss), (None, 0, 0, 0))(dict(net.named_parameters()), *rows)
    by_encoding = vmap(grad(head.loss))(*rows)
    for row in range(8):
        encoded = rows[0][row].clone().requires_grad_()
        own = head.loss(encoded, rows[1][row], rows[2][row])
        expected = torch.autograd.grad(own, [head.hazard.first.weight, encoded])
        torch.testing.assert_close(found["head.hazard.first.weight"][row], expected[0])
        torch.testing.assert_close(by_encoding[row], expected[1])


def test_safetensors_restore_it_and_casts_keep_its_cuts(head):
    encoded = torch.randn(3, 6)
    save_model(head, "head")
    other = ISFHead(6, np.arange(len(head.cuts)), causes=2)
    load_model(other, "head")
    assert other(encoded).survival([1, 3]).equal(head(encoded).survival([1, 3]))
    np.testing.assert_array_equal(copy.deepcopy(head).bfloat16().cuts, head.cuts)


def test_a_hugging_face_model_gives_the_same_curves_after_from_pretrained(head):
    transformers = pytest.importorskip("transformers")

    class Config(transformers.PretrainedConfig):
        model_type = "survival"

    class Model(transformers.PreTrainedModel):
        config_class = Config

        def __init__(self, config):
            super().__init__(config)
            self.net = ISFNet(nn.Linear(3, 32))
            self.net.cuts = config.cuts
            self.head = ISFHead(6, config.cuts, causes=2)
            self.post_init()

    model = Model(Config(cuts=head.cuts.tolist()))
    model.head = head
    model.net.start_from(LabTransISF(head.cuts).transform([1, 2, 3], [1, 1, 0]))
    model.save_pretrained("model")
    loaded = Model.from_pretrained("model")
    encoded = torch.randn(3, 6)
    assert loaded.head(encoded).survival([1, 3, 9]).equal(head(encoded).survival([1, 3, 9]))
    np.testing.assert_array_equal(loaded.head.cuts, head.cuts)
    assert loaded.net(encoded[:, :3]).equal(model.net(encoded[:, :3]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda head, t: head.loss(torch.zeros(5, 40, 6), *t), r"leading axes \[40, 5\]"),
        (lambda head, t: head.loss(torch.zeros(40, 5, 7), *t), r"ends in \[6\]"),
        (lambda head, t: head.loss(torch.zeros(40, 5, 6), *t, mask=np.ones(40)), "mask"),
        (lambda head, t: head.loss(torch.zeros(40, 5, 6), 2 * torch.tensor(t[0]), t[1]), "grid"),
        (lambda head, t: head.loss(torch.zeros(40, 5, 6), t[0], 2 * t[1]), "cause 4"),
        (
            lambda head, t: head.loss(torch.zeros(1, 6), *LabTransISF(3).fit_transform([1], [1])),
            "another grid",
        ),
        (
            lambda head, t: ISFLoss()(torch.zeros(40, 5, 2, 21), *map(torch.tensor, t)),
            "grid has 10",
        ),
        (lambda head, t: head(torch.zeros(4, 6)).survival(1, [1, 2]), r"shape \[4\]"),
        (lambda head, t: LabTransISF().fit(np.ones((4, 2)), np.ones((2, 4))), "Shapes differ"),
    ],
)
def test_mistakes(head, target, call, message):
    with pytest.raises(ValueError, match=message):
        call(head, target)


def test_start_from_mends_a_head_that_a_checkpoint_left_empty(head, target):
    with torch.device("meta"):
        empty = ISFHead(32, head.cuts, causes=2)
    for tensor in empty.to_empty(device="cpu").state_dict().values():
        tensor.fill_(7)
    empty.start_from(target)
    for name in "knots", "code", "baseline", "heap_of_node", "bias":
        assert getattr(empty, name).equal(getattr(head, name))
    assert not empty.heaps.any()


def test_a_given_head_reads_no_steps_as_causes(head):
    assert ISFNet(nn.Identity(), head=head)(torch.zeros(5, 2, 6)).shape[:3] == (5, 2, 2)


def test_a_cast_is_no_training():
    assert ISFHead(6, np.arange(12)).bfloat16().float().is_untrained()
