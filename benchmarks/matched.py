"""Conditional logit: discrete choice, and sets with several events. Each contender gives standard errors."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.problem import Answer, Contender, Problem, Run, Workload
from benchmarks.processes import r_peer

NAMES = [f"x{j}" for j in range(10)]
TERMS = " + ".join(NAMES)


def _sets(n_sets: int, size: int, choice: bool) -> Problem:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_sets * size, len(NAMES)))
    scores = (X @ np.linspace(-0.6, 0.6, len(NAMES))).reshape(n_sets, size)
    if choice:
        y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)[:, None] == np.arange(size)
    else:
        y = random.random(scores.shape) < expit(scores + random.normal(size=(n_sets, 1)))
    sets, place = np.divmod(np.arange(len(X)), size)
    frame = pd.DataFrame(X, columns=NAMES).assign(y=y.ravel() * 1, set=sets, place=place)
    return Problem(X, frame.y.to_numpy(), frame=frame)


def _ours(problem: Problem) -> Run:
    import logitkit as lk

    return lambda _: lk.fit(f"y ~ {TERMS}", problem.frame, matched="set")


def _xlogit(problem: Problem) -> Run:
    from xlogit import MultinomialLogit

    def run(_: None) -> MultinomialLogit:
        frame, model = problem.frame, MultinomialLogit()
        model.fit(frame[NAMES], frame.y, NAMES, alts=frame.place, ids=frame.set, verbose=0)
        return model

    return run


OURS = Contender("logitkit", _ours, lambda fit: Answer(value=-fit.statistics["loglik"]), compiles=True)
XLOGIT = Contender("xlogit", _xlogit, lambda model: Answer(value=-model.loglikelihood), needs=["xlogit"])
CLOGIT = r_peer("R clogit", "survival", f"clogit(y ~ {TERMS} + strata(set), d)", "-fit$loglik[2]")

WORKLOADS = [
    Workload(
        "choice",
        "Choice among 5, 100,000 sets, 10 columns",
        lambda scale: _sets(int(100_000 * scale), 5, choice=True),
        OURS,
        [XLOGIT, CLOGIT],
        goal=8,
    ),
    Workload(
        "exact-conditional",
        "Exact conditional, 20,000 sets of 10, 10 columns",
        lambda scale: _sets(int(20_000 * scale), 10, choice=False),
        OURS,
        [CLOGIT],
        goal=10,
    ),
]
