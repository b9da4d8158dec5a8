import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import pycox_isf
from pycox_isf import classical, diagnostics, distributed, evaluation, plots, simulate, study
from pycox_isf.__main__ import main

from .helpers import ROOT

# torch and torchtuples call these, and document them.
HOOKS = "on_.*|forward|.et_extra_state|compute_metrics|make_dataloader|score_in_batches|save_.*"
INHERITED = "ISF.predict", "ISF.predict_net"
MODULES = pycox_isf, classical, diagnostics, distributed, evaluation, plots, simulate, study


def exports():
    for module in MODULES:
        own = [
            name for name, value in vars(module).items() if is_defined_in(value, module.__name__)
        ]
        names = getattr(module, "__all__", own)
        yield from (getattr(module, name) for name in names if not name.startswith("_"))


def public_callables():
    for value in exports():
        if inspect.isclass(value) and issubclass(value, tuple):
            continue
        yield value
        for member, method in inspect.getmembers(value) if inspect.isclass(value) else []:
            ours = inspect.isroutine(method) and is_defined_in(method, "pycox_isf")
            if ours and not re.fullmatch(f"_.*|{HOOKS}", member):
                yield method


def is_defined_in(value, package):
    return callable(value) and (getattr(value, "__module__", None) or "").startswith(package)


def test_public_functions_document_their_arguments_and_result():
    missing = []
    for function in public_callables():
        doc = inspect.getdoc(function) or ""
        signature = inspect.signature(function)
        described = re.findall(r"\w+", " ".join(re.findall(r"^ +([\w, ]+): ", doc, re.M)))
        absent = set(signature.parameters) - {"self", "args", "kwargs", *described}
        returns = not inspect.isclass(function) and signature.return_annotation is not None
        if (
            absent or (returns and "Returns:" not in doc)
        ) and function.__qualname__ not in INHERITED:
            missing.append(function.__qualname__)
    assert missing == []


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_the_manuals_code_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    names = {}
    exec("\n".join(blocks), names)
    assert names["scores"].concordance_td() > 0.6


@pytest.mark.parametrize("page", ["encoders.md", "serving.md"])
def test_the_examples_that_check_themselves_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    assert "assert" in blocks[-1]
    exec("\n".join(blocks), {})


def test_the_reference_lists_every_export():
    listed = re.findall(r"^   pycox_isf\.(\S+)", (ROOT / "docs/reference.rst").read_text(), re.M)
    documented = [attrgetter(name)(pycox_isf) for name in listed]
    assert [export for export in exports() if export not in documented] == []


@pytest.mark.filterwarnings("ignore:.*after the last cut", "ignore:cuts are not unique")
def test_the_demo_scores_and_draws(capsys):
    main([])
    row = re.search(r"^ISF +(\S+)", capsys.readouterr().out, re.M)
    assert float(row[1]) > 0.58
    assert Path("isf_demo.png").stat().st_size > 10_000
