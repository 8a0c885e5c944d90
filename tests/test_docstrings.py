"""Every `>>>` example runs, and every public function, class and method has one and names its arguments."""

import doctest
import inspect
import pkgutil
import re
import shutil
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import ROOT

import logitkit as lk
from logitkit import evaluation, paper
from logitkit.model.predictor import Predictor

# Methods for scikit-learn and for the packages below the API to call. So are all those of `Predictor`.
NOT_FOR_USERS = {"set_callbacks", "get_metadata_routing", "ranking"}


def modules_with_examples():
    source = Path(lk.__file__).parent
    for path in sorted(source.rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            yield ".".join(path.relative_to(source.parent).with_suffix("").parts).removesuffix(".__init__")


def public_names():
    for module in (lk, lk.plot, evaluation, paper):
        for name in module.__all__:
            if inspect.ismodule(value := getattr(module, name)):
                continue
            yield f"{module.__name__}.{name}"
            for member, method in inspect.getmembers(value, inspect.isfunction):
                ours = method.__module__.startswith("logitkit") and member not in vars(Predictor)
                if ours and member[0] != "_" and member not in NOT_FOR_USERS:
                    yield f"{module.__name__}.{name}.{member}"


@pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_examples_run(module, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runner, report = doctest.DocTestRunner(verbose=False), []
    for example in doctest.DocTestFinder().find(import_module(module), globs={"lk": lk, "np": np, "pd": pd}):
        runner.run(example, out=report.append)
        plt.close("all")
    assert runner.tries > 0
    assert runner.failures == 0, "".join(report)


def test_public_names_have_an_example():
    docstrings = {name: pkgutil.resolve_name(name).__doc__ or "" for name in public_names()}
    assert [name for name, docstring in docstrings.items() if ">>> " not in docstring] == []


def test_options_of_fit_and_the_estimators_are_described():
    for door in (lk.fit, lk.table, lk.regularization_path, lk.LogisticRegression):
        options = set(inspect.signature(door).parameters) - {"misspelt"}
        assert options - set(re.findall(r"\w+", door.__doc__)) == set(), door.__name__


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = [pkgutil.resolve_name(name) for name in re.findall(r"^::: (\S+)", pages, re.MULTILINE)]
    for module in (lk, lk.plot, evaluation, paper):
        assert [name for name in module.__all__ if getattr(module, name) not in [*listed, lk.plot]] == []
