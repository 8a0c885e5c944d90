"""Contrasts, risks and survey errors. Contenders must agree on the sum of their estimates or errors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.problem import Answer, Contender, Problem, Run, Workload
from benchmarks.processes import r_peer

NUMBERS = [f"x{i}" for i in range(8)]
FORMULA = f"y ~ treated * region + {' + '.join(NUMBERS)}"
GRID = np.linspace(-2, 2, 10).tolist()
DESIGN = "svydesign(ids = ~unit, strata = ~stratum, weights = ~weight, data = d, nest = TRUE)"


def patients(n_rows: int) -> Callable[[float], Problem]:
    def build(scale: float) -> Problem:
        rng, n = np.random.default_rng(0), int(n_rows * scale)
        X, treated, region = rng.normal(size=(n, len(NUMBERS))), rng.integers(0, 2, n), rng.integers(0, 4, n)
        y = (X @ rng.normal(0, 0.3, len(NUMBERS)) + treated * region / 4 + rng.logistic(size=n) > 1).astype(
            int
        )
        frame = pd.DataFrame(X, columns=NUMBERS).assign(
            y=y,
            treated=treated,
            region=pd.Categorical.from_codes(region, list("abcd")),
            stratum=rng.integers(0, 50, n),
            unit=rng.integers(0, 10, n),
            weight=rng.uniform(1, 20, n),
        )
        return Problem(X, y, frame=frame)

    return build


def ours(ask: Callable[[Any], Any]) -> Contender:
    def prepare(problem: Problem) -> Run:
        import logitkit as lk

        fit = lk.fit(FORMULA, problem.frame)
        return lambda _: ask(fit)

    return Contender("logitkit", prepare, lambda table: Answer(value=table["estimate"].sum()), compiles=True)


def marginaleffects(ask: Callable[[Any, Any], Any]) -> Contender:
    def prepare(problem: Problem) -> Run:
        import marginaleffects
        import statsmodels.formula.api as smf

        fit = smf.logit(FORMULA, problem.frame).fit(disp=0)
        return lambda _: ask(marginaleffects, fit)

    needs = ("marginaleffects", "statsmodels")
    return Contender(
        "marginaleffects", prepare, lambda table: Answer(value=table["estimate"].sum()), needs=needs
    )


def our_survey(problem: Problem) -> Run:
    import logitkit as lk

    design = {"strata": "stratum", "cluster": "unit", "sampling_weights": "weight"}
    return lambda _: lk.fit(FORMULA, problem.frame, **design).coefficients()


WORKLOADS = [
    Workload(
        "contrasts",
        "Risk differences within 4 groups, 100k rows",
        patients(100_000),
        ours(lambda fit: fit.contrast("treated", by="region", scale="difference")),
        [marginaleffects(lambda peer, fit: peer.avg_comparisons(fit, variables="treated", by="region"))],
        goal=10,
    ),
    Workload(
        "risks",
        "Mean risks at 10 values, 20k rows",
        patients(20_000),
        ours(lambda fit: fit.risks(at={"x0": GRID})),
        [marginaleffects(lambda peer, fit: peer.avg_predictions(fit, variables={"x0": GRID}, by="x0"))],
        goal=10,
    ),
    Workload(
        "survey",
        "Survey of 200k rows in 50 strata, with errors",
        patients(200_000),
        Contender("logitkit", our_survey, lambda table: Answer(value=table.se.sum()), compiles=True),
        [
            r_peer(
                "R svyglm",
                "survey",
                f"svyglm({FORMULA}, design, family = quasibinomial())",
                value="sum(SE(fit))",
                setup=f"design <- {DESIGN}",
            )
        ],
        goal=10,
    ),
]
