"""The paper's net on METABRIC (400 cells, batch 256), against its formulas and LogisticHazard."""

import numpy as np
import torch
import torchtuples as tt
from pycox.models import LogisticHazard

from pycox_isf import ISF, ISFNet

from . import literal
from .data import load, standardised
from .timing import peak_mb, race, system_share


def in_stock_layers(features):
    """The paper's net with torch's dropout, which is slower than ours."""
    net = ISFNet.paper(features)
    for place, layer in enumerate(net.encoder):
        if isinstance(layer, torch.nn.Dropout):
            net.encoder[place] = torch.nn.Dropout(layer.p)
    return net


def main():
    x, durations, events = load("METABRIC")
    x = standardised(x, np.ones(len(x), bool))
    labtrans = ISF.label_transform(epsilon=1.0, t_max=400)
    target = labtrans.transform(durations, events)
    model = ISF(ISFNet.paper(x.shape[1]), tt.optim.Adam(1e-4), "cpu", labtrans.cuts)

    discrete = LogisticHazard.label_transform(labtrans.cuts)
    discrete_target = discrete.transform(durations, events)

    def peer(encoder):
        net = torch.nn.Sequential(encoder, torch.nn.Linear(256, 401))
        return LogisticHazard(net, tt.optim.Adam(1e-4), "cpu", discrete.cuts)

    stock = peer(in_stock_layers(x.shape[1]).encoder)
    floor = peer(ISFNet.paper(x.shape[1]).encoder)

    written = in_stock_layers(x.shape[1])
    written.cuts = labtrans.cuts
    optimizer = torch.optim.Adam(written.parameters(), 1e-4)
    tensors = [torch.tensor(column, dtype=torch.float32) for column in (x, durations, events)]

    def literal_epoch():
        for rows in torch.randperm(len(x)).split(256):
            optimizer.zero_grad()
            literal.loss(written, *(tensor[rows] for tensor in tensors)).backward()
            optimizer.step()

    @torch.no_grad()
    def literal_predict():
        return [literal.survival(written.eval(), rows) for rows in tensors[0].split(256)]

    model.predict_surv(x[:256])
    memory = peak_mb(lambda: model.predict_surv(np.resize(x, (8224, x.shape[1]))))
    epochs = 5
    fit = race(
        {
            "isf": lambda: model.fit(x, target, 256, epochs, verbose=False),
            "stock": lambda: stock.fit(x, discrete_target, 256, epochs, verbose=False),
            "floor": lambda: floor.fit(x, discrete_target, 256, epochs, verbose=False),
        },
        rounds=15,
    )
    predict = race({"isf": lambda: model.predict_surv(x)}, rounds=15)["isf"]
    slow = race({"fit": literal_epoch}, rounds=1) | race({"predict": literal_predict}, rounds=1)
    epoch = fit["isf"] / epochs
    print(f"epoch: ISF {epoch * 1e3:.0f} ms, literal {slow['fit'] * 1e3:.0f} ms")
    print(f"fit: {fit['isf'] / fit['stock']:.2f} times LogisticHazard's with torch's dropout")
    print(f"fit: {fit['isf'] / fit['floor']:.2f} times LogisticHazard's with ours")
    print(f"fit: {slow['fit'] / epoch:.0f} times faster than the literal baseline")
    print(f"predict_surv: {slow['predict'] / predict:.0f} times faster than the literal baseline")
    print(f"predict_surv, 8,224 rows: {memory:.0f} MB")
    print(f"the literal baseline spends {system_share(literal_epoch):.0%} on page faults")


if __name__ == "__main__":
    main()
