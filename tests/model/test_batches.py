"""Dicts, a tokenizer's batches and packed sequences give what plain tensors give."""

from collections import UserDict

import numpy as np
import pandas as pd
import pytest
import torch
import torchtuples as tt
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence, unpack_sequence
from torch.utils.data import DataLoader

from pycox_isf import ISF, ISFLoss, ISFNet, evaluation
from pycox_isf.data.trees import take

from ..helpers import build


class Encoding(UserDict):
    """Like Hugging Face's `BatchEncoding`, which is a mapping and no dict."""


class Text(nn.Module):
    """Like a Hugging Face model, it takes keywords and returns a mapping."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(20, 32)

    def forward(self, input_ids=None, attention_mask=None, age=None):
        states = self.words(input_ids) * attention_mask[..., None]
        return {"last_hidden_state": states, "pooler_output": states.mean(1)}


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = nn.GRU(2, 32)

    def forward(self, history):
        return self.steps(history)[1][-1]


class TwoTables(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 32)

    def forward(self, first, second):
        return self.linear(torch.cat([first, second], 1))


def fitted(encoder, input, y, **options):
    torch.manual_seed(0)
    model, target = build(0, y, net=encoder())
    model.fit(input, target, 64, 2, verbose=False, val_data=(input, target), **options)
    return model


@pytest.fixture
def tokens(rng):
    mask = np.arange(6) < rng.integers(1, 7, (300, 1))
    return rng.integers(20, size=(300, 6)), mask.astype(int)


@pytest.fixture
def histories(rng):
    return [torch.randn(length, 2) for length in rng.integers(1, 9, 300)]


@pytest.mark.parametrize("form", [np.array, torch.tensor, np.ndarray.tolist])
@pytest.mark.parametrize("kind", [dict, Encoding])
def test_entries_reach_the_encoder_by_keyword(data, tokens, kind, form):
    ids, mask = tokens
    named = kind(attention_mask=form(mask), input_ids=form(ids))
    expected = fitted(Text, tokens, data[1:]).predict_surv(tokens)
    model = fitted(Text, named, data[1:])
    for input in named, (form(ids), kind(attention_mask=form(mask))):
        np.testing.assert_allclose(model.predict_surv(input, 70), expected, atol=1e-6)
    assert torch.is_tensor(model.predict_risk(named)) == (form is torch.tensor)


@pytest.mark.parametrize("kind", ["dict", "packed"])
def test_every_prediction_and_score_takes_them(data, tokens, histories, kind):
    encoder, input = {
        "dict": (Text, Encoding(input_ids=tokens[0], attention_mask=tokens[1])),
        "packed": (History, pack_sequence(histories, enforce_sorted=False)),
    }[kind]
    y = data[1:]
    model = fitted(encoder, input, y, num_workers=1)
    rows = np.array([250, 3, 77])
    for name in "surv", "hazard", "pmf", "density", "quantile", "risk", "net":
        predict = getattr(model, f"predict_{name}")
        whole = predict(input, batch_size=50)
        np.testing.assert_allclose(predict(take(input, rows)), whole[rows], rtol=1e-3, atol=1e-6)
    assert model.interpolate(2).predict_surv_df(input).shape[1] == 300
    assert len(model.log_likelihood(input, y)) == len(model.sample(input)) == 300
    assert evaluation.validate(model, input, y, 5).scores.estimate.notna().all()
    assert evaluation.score_in_chunks(model, input, y, [1, 3, 5]).notna().all()


@pytest.mark.parametrize("in_order", [False, True])
def test_rows_of_a_packed_sequence(histories, in_order):
    if in_order:
        histories.sort(key=len, reverse=True)
    packed = pack_sequence(histories, enforce_sorted=in_order)
    for rows in np.array([5, 299, 5, 0]), slice(10, 20), torch.tensor([7]):
        expected = [histories[row] for row in np.atleast_1d(np.arange(300)[rows])]
        torch.testing.assert_close(unpack_sequence(take(packed, rows)), expected)


def test_a_loader_may_pack_each_batch(data, histories):
    model, (bounds, events) = build(0, data[1:], net=History())

    def collate(rows):
        packed = pack_sequence([histories[row].double() for row in rows], enforce_sorted=False)
        return {"history": packed}, (bounds[rows], events[rows])

    loader = DataLoader(range(300), 64, collate_fn=collate)
    log = model.fit_dataloader(loader, 5, verbose=False, val_dataloader=loader).to_pandas()
    assert log.val_loss.iloc[-1] < log.val_loss.iloc[0]
    inputs = DataLoader(range(300), 64, collate_fn=lambda rows: collate(rows)[0])
    whole = pack_sequence(histories, enforce_sorted=False)
    np.testing.assert_allclose(model.predict_surv(inputs), model.predict_surv(whole), atol=1e-6)


def test_sequences_of_counts_become_floats(data, histories):
    counts = pack_sequence([history.round().long() for history in histories], enforce_sorted=False)
    model = fitted(History, counts, data[1:])
    torch.testing.assert_close(model.predict_surv(counts), model.predict_surv(counts.float()))


def test_frames_in_a_dict_are_matched_by_name(data):
    table = pd.DataFrame(data[0], columns=list("abc"))
    input = {"first": table[["a", "b"]], "second": table[["c"]]}
    fitted(TwoTables, input, data[1:]).save("model")
    model = ISF.load("model", TwoTables())
    swapped = {"second": table, "first": table[["b", "a"]]}
    np.testing.assert_array_equal(model.predict_surv(swapped), model.predict_surv(input))
    with pytest.raises(ValueError, match="different orders"):
        model.predict_surv(input | {"second": table[::-1]})


def test_a_loop_of_ones_own_matches_fit(data, tokens):
    named = Encoding(input_ids=torch.tensor(tokens[0]), attention_mask=torch.tensor(tokens[1]))
    torch.manual_seed(0)
    model, target = build(0, data[1:], net=Text())
    model.fit(named, target, 300, 3, verbose=False)

    torch.manual_seed(0)
    net = ISFNet(Text())
    net.start_from(target)
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        ISFLoss()(net(**named), *tt.tuplefy(target).to_tensor()).backward()
        optimizer.step()
    found, expected = (each.predict_surv(named) for each in (ISF(net, device="cpu"), model))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_faulty_batches_are_named(data, tokens, histories):
    ids, mask = tokens
    with pytest.raises(ValueError, match="different lengths"):
        fitted(Text, {"input_ids": ids, "attention_mask": mask[1:]}, data[1:])
    with pytest.raises(ValueError, match="Pad them"):
        fitted(Text, {"input_ids": [[1, 2], [3]] * 150}, data[1:])
    packed = pack_sequence(histories, enforce_sorted=False)
    with pytest.raises(ValueError, match="NaN"):
        fitted(History, PackedSequence(packed.data * torch.nan, *packed[1:]), data[1:])
