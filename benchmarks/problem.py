"""What is solved, who solves it, and the objective that judges them. Nothing here uses logitkit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder


@dataclass
class Problem:
    """Minimise the mean loss + penalty * (l1_ratio * L1 + (1 - l1_ratio) / 2 * L2^2), for each penalty."""

    X: Any
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0
    weights: np.ndarray | None = None
    loss: Literal["logistic", "ordinal", "firth"] = "logistic"
    penalties: np.ndarray = field(default_factory=lambda: np.empty(0))  # a path; otherwise from C
    file: Path | None = None
    frame: Any = None  # for a workload whose contenders take a table

    def __post_init__(self) -> None:
        if not self.penalties.size:
            total = len(self.y) if self.weights is None else self.weights.sum()
            self.penalties = np.array([1 / (self.C * total)])
        self.matrix = self.X
        if isinstance(self.X, pd.DataFrame):
            encoder = make_column_transformer(
                ("passthrough", make_column_selector(dtype_exclude="category")),
                (OneHotEncoder(), make_column_selector(dtype_include="category")),
                sparse_threshold=1,
            )
            self.matrix = encoder.fit_transform(self.X)

    def objective(self, intercepts: np.ndarray, slopes: np.ndarray, penalty: float) -> float:
        X, y = self.matrix, self.y
        scores = X @ slopes.reshape(-1, X.shape[1]).T.astype(float)
        if self.loss == "ordinal":
            cuts = np.r_[-np.inf, intercepts, np.inf]
            upper, lower = cuts[y + 1] - scores[:, 0], cuts[y] - scores[:, 0]
            side = np.where(lower > 0, -1, 1)  # subtract in the tail where the digits are
            losses = -np.log(side * (expit(side * upper) - expit(side * lower)))
        elif scores.shape[1] == 1:
            scores = scores[:, 0] + intercepts
            losses = np.logaddexp(0, np.where(y == 1, -scores, scores))
        else:
            scores += intercepts
            losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        value = np.average(losses, weights=self.weights)
        if self.loss == "firth":
            root = np.c_[np.ones(len(y)), X] * np.sqrt(expit(scores) * expit(-scores))[:, None]
            value -= np.linalg.slogdet(root.T @ root)[1] / (2 * len(y))
        l1, l2 = np.abs(slopes).sum(dtype=float), np.square(slopes).sum(dtype=float)
        return float(value + penalty * (self.l1_ratio * l1 + (1 - self.l1_ratio) / 2 * l2))


@dataclass
class Answer:
    """Coefficients, with one leading entry per penalty, and what a separate process measured of itself."""

    intercepts: Any = ()
    slopes: Any = ()
    penalties: Any = None  # the problem's, unless the contender chose its own
    seconds: float | None = None
    memory: int | None = None
    value: float | None = None  # the contender's own objective, for a model that `Problem` cannot judge

    def values(self, problem: Problem) -> dict[float, float]:
        if self.value is not None:
            return {0.0: float(self.value)}
        if not len(self.slopes):
            return {}
        penalties = problem.penalties if self.penalties is None else self.penalties
        solutions = zip(self.intercepts, self.slopes, penalties, strict=True)
        return {float(at): problem.objective(np.asarray(a), np.asarray(b), at) for a, b, at in solutions}


Run = Callable[[Any], Any]  # takes a tolerance; this call is what is timed


@dataclass(frozen=True)
class Contender:
    """One way to do a job. `prepare` (input conversions) and `read` (result to `Answer`) are not timed."""

    name: str
    prepare: Callable[[Problem], Run]
    read: Callable[[Any], Answer] = lambda result: Answer()
    tolerances: Sequence[float | None] = (None,)  # loosest first
    compiles: bool = False  # needs a run before the clock starts
    remembers: bool = False  # may keep a result, so is prepared again for each repeat
    needs: Sequence[str] = ()  # Python modules, "R:package" or files; without them it is skipped


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    build: Callable[[float], Problem]  # takes the scale
    ours: Contender
    peers: Sequence[Contender] = ()  # the likely winner first: it sets the time cap of the rest
    goal: float | None = None  # the least ratio
    outsiders: Sequence[Contender] = ()  # far too slow here to be worth the wait; run by --every-peer
    reference: tuple[Contender, float] | None = None  # an untimed run at a tight tolerance
    memory_goal: float | None = None  # as a share of X
    threads: int | None = None
    scaling: bool = False  # also timed on one core
    headline: bool = False  # shown in the chart
    needs: Sequence[str] = ()  # for its data


def of_estimator(model: Any) -> Answer:
    return Answer([model.intercept_], [model.coef_])


def of_vector(coefficients: Any) -> Answer:
    """From a binary model's coefficients, the intercept first."""
    vector = np.asarray(coefficients)
    return Answer([vector[:1]], [vector[1:]])


def warm_sweep(model: Any, problem: Problem) -> Answer:
    """Fit an estimator at each penalty in turn, from the fit before."""
    Cs = 1 / (len(problem.y) * problem.penalties)
    fits = (model.set_params(C=C, warm_start=True).fit(problem.X, problem.y) for C in Cs)
    return Answer(*zip(*((fit.intercept_.copy(), fit.coef_.copy()) for fit in fits), strict=True))


def streamed(model: Any, problem: Problem, size: int = 100) -> Run:
    """`partial_fit` on every batch of the rows in turn."""
    batches = [
        (problem.X[at : at + size], problem.y[at : at + size]) for at in range(0, len(problem.y), size)
    ]
    return lambda _: [model.partial_fit(X, y, classes=[0, 1]) for X, y in batches]


def decades(first: int, last: int) -> list[float]:
    return [float(f"1e-{power}") for power in range(first, last + 1)]
