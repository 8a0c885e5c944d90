"""The one way from a `Problem` to its `Estimate`."""

from dataclasses import replace

import numpy as np

from logitkit.data.messages import count
from logitkit.engine.costs import Costs
from logitkit.engine.solvers.result import Status, Stop
from logitkit.findings import Finding
from logitkit.fitting.collinearity import constant_columns, left_out
from logitkit.fitting.likelihood import maximize_likelihood
from logitkit.fitting.problem import Problem
from logitkit.fitting.result import Estimate
from logitkit.progress import watched

_EVENTS_PER_SLOPE = 10  # Peduzzi and others (1996)


@watched()
def estimate(problem: Problem) -> Estimate:
    """Fit, and say what the user must know about the fit. It raises `Separated` where no estimate will do."""
    if problem.epochs is not None:
        result = _by_gradient_steps(problem)
        if problem.epochs.partial:
            return result
    elif problem.strength or problem.search:
        result = _penalized(problem)
    else:
        result = maximize_likelihood(problem)
        result.findings += _few_events(result.problem)
    solution = result.solution
    if not solution.converged and not any(finding.code == "separation" for finding in result.findings):
        remedy = _remedy(problem, solution.status)
        message = (
            f"The fit has not converged after {count(solution.iterations, 'iteration')} of "
            f"{solution.method}: {solution.status}. {remedy}"
        )
        result.findings.append(Finding("not_converged", [], message))
    return result


def _remedy(problem: Problem, status: Status) -> str:
    if problem.epochs is not None:
        return (
            "Raise max_iter, or use solver='auto' without it."
            if status is Status.OUT_OF_ITERATIONS
            else "Use solver='auto'."
        )
    if status is Status.OUT_OF_ITERATIONS and problem.stop.max_iterations < Stop.max_iterations:
        return "Raise max_iter, or leave it out."
    steadier = "simplify the model" if "penalty" in problem.family.unsupported else "add a penalty"
    return f"Look for wild values in the columns, or {steadier}."


def _penalized(problem: Problem) -> Estimate:
    findings: list[Finding] = []
    dropped, trials, solution = np.empty(0, np.intp), None, None
    if not np.all(problem.shrinkage.penalized):
        problem, dropped, findings = _with_sound_free_columns(problem)
    if not problem.family.by_rows and len(flat := constant_columns(problem)):
        findings.append(left_out(problem, "constant", flat, problem.family.constant))
        kept = np.delete(np.arange(problem.source.n_columns + len(dropped)), dropped)
        dropped = np.union1d(dropped, kept[flat])
        problem = problem.without(flat)
    if problem.search is not None:
        from logitkit.fitting.cross_validation import cross_validate

        problem, trials = cross_validate(problem)
        findings, solution = findings + trials.findings, trials.mean_fit
    return Estimate(
        problem=problem,
        solution=solution or problem.solve(),
        estimator="penalized",
        findings=findings,
        dropped=dropped,
        trials=trials,
    )


def _with_sound_free_columns(problem: Problem) -> tuple[Problem, np.ndarray, list[Finding]]:
    """No penalty steadies the columns that it leaves alone, so they are diagnosed as a model of their own."""
    free = np.flatnonzero(~np.asarray(problem.shrinkage.penalized))
    own = maximize_likelihood(replace(problem.with_columns(free), strength=0.0, separation="report"))
    findings = [finding for finding in own.findings if finding.code in ("constant", "collinear")]
    if own.separation is not None:
        if problem.separation == "refuse":
            raise own.separation.refusal()
        encoding, penalized = problem.encoding, np.array(problem.shrinkage.penalized)
        for name in own.separation.columns:
            penalized[encoding.columns_of(name)] = True
        problem = replace(problem, shrinkage=replace(problem.shrinkage, penalized=penalized))
        findings.append(own.separation.with_remedy("So the penalty applies to these columns too."))
    dropped = free[own.dropped]
    return problem.without(dropped) if len(dropped) else problem, dropped, findings


def _by_gradient_steps(problem: Problem) -> Estimate:
    assert problem.epochs is not None
    descent, validation, partial = problem.epochs
    loss = problem.family.loss
    solution = descent.run(
        problem.source, loss, problem.penalty, problem.intercept, validation, problem.start, partial
    )
    estimator = "penalized" if problem.strength else "likelihood"
    result = Estimate(problem=problem, solution=solution, estimator=estimator)  # type: ignore[arg-type]
    # Gradient steps stay too far from infinity to reveal separation, so an exact fit is asked if it is cheap.
    if not (problem.strength or partial) and Costs(solution.objective).affords_hessian(seconds=0.01):
        exact = replace(problem, epochs=None, errors=False, start=None, separation="report")
        if separation := maximize_likelihood(exact).separation:
            if problem.separation == "refuse":
                raise separation.refusal()
            remedy = (
                "These estimates grow with each epoch. Add a penalty, or use lk.fit with its default solver."
            )
            result.findings.append(separation.with_remedy(remedy))
    return result


def _few_events(problem: Problem) -> list[Finding]:
    observed, n_slopes = problem.observations, problem.source.n_columns
    events, which = float(observed.min()), f"of {problem.target} = {problem.classes[int(observed.argmin())]}"
    if problem.family.ordered:  # all thresholds share the slopes, so the best-balanced one counts
        below = np.cumsum(observed)
        events, which = float(np.minimum(below, below[-1] - below).max()), "beyond the middle threshold"
    if events >= _EVENTS_PER_SLOPE * n_slopes:
        return []
    message = (
        f"Only {count(events, 'observation')} {which} for {count(n_slopes, 'slope')}: "
        f"{events / n_slopes:.1f} each, where {_EVENTS_PER_SLOPE} is the usual minimum. Expect overfitting."
    )
    return [Finding("few_events", [problem.target], message)]
