"""Ways to build a workload's problem. Each takes the scale, which shrinks or multiplies the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import data, ours
from benchmarks.environments import ROOT
from benchmarks.problem import Problem, Workload

Build = Callable[[float], Problem]


def drawn(rows: int, columns: int, style: str = "independent", draw: Any = None, **settings: Any) -> Build:
    """Seeded data, with `draw` for the generator. The scale shrinks the longer side, down to 1,000."""

    def build(scale: float) -> Problem:
        longer = max(rows, columns)
        scaled = max(int(longer * scale), min(longer, 1000))
        shape = (scaled, columns) if rows > columns else (rows, scaled)
        return Problem(*data.synthetic(*shape, style, **(draw or {})), **settings)

    return build


def real(load: Callable[[], data.Data], **settings: Any) -> Build:
    def build(scale: float) -> Problem:
        X, y = load()
        if scale < 1 and len(y) > 1000:
            X, y = X[:: round(1 / scale)].copy(), y[:: round(1 / scale)].copy()
        if isinstance(X, pd.DataFrame):
            X = X.assign(
                **{name: X[name].cat.remove_unused_categories() for name in X.select_dtypes("category")}
            )
        return Problem(X, y, **settings)

    return build


def as_path(build: Build) -> Build:
    def with_penalties(scale: float) -> Problem:
        problem = build(scale)
        return replace(problem, l1_ratio=1.0, penalties=data.lasso_penalties(problem.X, problem.y))

    return with_penalties


def as_file(build: Build) -> Build:
    def with_file(scale: float) -> Problem:
        problem = build(scale)
        X = problem.X.round(6)
        return Problem(X, problem.y, C=np.inf, file=data.as_csv(X, problem.y))

    return with_file


def made(generate: Callable[..., data.Data], rows: int, *shape: int, **settings: Any) -> Build:
    return lambda scale: Problem(*generate(max(int(rows * scale), min(rows, 10_000)), *shape), **settings)


def fresh(rows: int, columns: int, style: str = "correlated", draw: Any = None, **settings: Any) -> Build:
    """With a seed of its own."""
    return drawn(rows, columns, style, {"seed": rows + columns} | (draw or {}), **settings)


def changed(build: Build, **changes: Callable[[Problem], Any]) -> Build:
    def with_changes(scale: float) -> Problem:
        problem = build(scale)
        new = {name: change(problem) for name, change in changes.items()}
        return replace(problem, **{"penalties": np.empty(0)} | new)

    return with_changes


def example(scale: float) -> Problem:
    return Problem(np.zeros((1, 1)), np.zeros(1), file=ROOT / "examples" / "data" / "birthwt.csv")


def fitted(
    name: str, title: str, build: Build, rivals: list[Any], goal: float | None, **more: Any
) -> Workload:
    """A fit by the estimator, judged against its own at a tight tolerance."""
    contender, reference = more.pop("ours", ours.ESTIMATOR), more.pop("reference", (ours.ESTIMATOR, 1e-11))
    return Workload(name, title, build, contender, rivals, goal, reference=reference, **more)
