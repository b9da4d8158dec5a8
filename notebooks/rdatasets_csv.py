"""Read a data set of an R package: from ISF_SHARED_DIR if that is set, or else from Rdatasets."""

import os

import pandas as pd


def read(package, name):
    if folder := os.environ.get("ISF_SHARED_DIR"):
        return pd.read_csv(f"{folder}/data/{name}.csv")
    return pd.read_csv(f"https://vincentarelbundock.github.io/Rdatasets/csv/{package}/{name}.csv")
