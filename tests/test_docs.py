import re
from pathlib import Path

import pytest

import pycox_isf
from pycox_isf.__main__ import main

from .helpers import ROOT, pycox_data


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_manuals_code_runs(page):
    pycox_data("metabric")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    names = {}
    exec("\n".join(blocks), names)
    assert names["scores"].concordance_td() > 0.6


def test_the_api_page_names_every_export():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in pycox_isf.__all__ if name not in text] == []


@pytest.mark.filterwarnings("ignore:.*after the last cut", "ignore:cuts are not unique")
def test_the_demo_scores_and_draws(capsys):
    main([])
    row = re.search(r"^ISF +(\S+)", capsys.readouterr().out, re.M)
    assert float(row[1]) > 0.58
    assert Path("isf_demo.png").stat().st_size > 10_000
