import re
from pathlib import Path

import pytest

from pycox_isf.__main__ import main

from .helpers import ROOT, pycox_data


def test_the_readmes_code_runs():
    pycox_data("metabric")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pycox_isf.checks.warn", print)
        exec("\n".join(blocks), names)
    assert names["scores"].concordance_td() > 0.6


@pytest.mark.filterwarnings("ignore:.*after the last cut", "ignore:cuts are not unique")
def test_the_demo_scores_and_draws(capsys):
    main([])
    row = re.search(r"^ISF +(\S+)", capsys.readouterr().out, re.M)
    assert float(row[1]) > 0.58
    assert Path("isf_demo.png").stat().st_size > 10_000
