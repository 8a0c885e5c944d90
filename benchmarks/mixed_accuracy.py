"""Random effects on seeded problems in raw units, against answers that share no code with logitkit.

    python -m benchmarks.mixed_accuracy optimum 300    direct integration, or a dense Laplace approximation
    python -m benchmarks.mixed_accuracy r 100          R's glmmTMB, and ordinal's clmm
    python -m benchmarks.mixed_accuracy coverage 500   how often 95% limits hold the truth

The references get standardised columns. logitkit gets them multiplied by up to 1e6 and moved by up to 1e4
standard deviations.
"""

import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp
from scipy.stats import binom

import logitkit as lk

STRUCTURES = {
    "intercept": "(1 | g)",
    "slope": "(1 + x | g)",
    "nested": "(1 | a/g)",
    "crossed": "(1 | g) + (1 | h)",
    "crossed slopes": "(1 + x | g) + (1 + z | h)",
}
OUTCOMES = ("binary", "binomial", "ordinal")
SLOPES = np.array([0.7, -0.4])


@dataclass
class Case:
    structure: str
    outcome: str
    frame: pd.DataFrame  # with standardised x and z
    scales: np.ndarray
    shifts: np.ndarray

    @property
    def formula(self) -> str:
        target = "cbind(y, n - y)" if self.outcome == "binomial" else "y"
        return f"{target} ~ x + z + {STRUCTURES[self.structure]}"

    def fit(self, **options: Any) -> Any:
        raw = self.frame.copy()
        raw[["x", "z"]] = (raw[["x", "z"]] + self.shifts) * self.scales
        with warnings.catch_warnings(action="ignore", category=lk.FindingWarning):
            return lk.fit(
                self.formula, raw, kind="ordinal" if self.outcome == "ordinal" else "auto", **options
            )

    def terms(self) -> list[tuple[str, list[int]]]:
        """Each term's grouping, and which of x and z have slopes."""
        return {
            "intercept": [("g", [])],
            "slope": [("g", [0])],
            "nested": [("a", []), ("g", [])],
            "crossed": [("g", []), ("h", [])],
            "crossed slopes": [("g", [0]), ("h", [1])],
        }[self.structure]


def simulate(
    random: np.random.Generator, structure: str, outcome: str, sizes: np.ndarray, sds: tuple[float, float]
) -> Case:
    """`sds` are those of g's intercepts, and of any other effect. Slopes have a correlation of 0.3."""
    g = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n = len(g)
    frame = pd.DataFrame({"g": g, "a": g // 4, "h": random.integers(0, max(6, len(sizes) // 3), n)})
    frame["x"] = random.normal(size=n)
    frame["z"] = 0.6 * random.normal(size=len(sizes))[g] + 0.8 * random.normal(size=n)
    case = Case(structure, outcome, frame, 10 ** random.uniform(-4, 6, 2), 10 ** random.uniform(-1, 4, 2))
    scores = frame[["x", "z"]].to_numpy() @ SLOPES + random.uniform(-1.5, 0.5)
    for group, slopes in case.terms():
        first, second = random.normal(size=(2, frame[group].max() + 1))[:, frame[group]]
        scores += sds[group != "g"] * first
        for slope in slopes:
            scores += sds[1] * (0.3 * first + np.sqrt(0.91) * second) * frame["xz"[slope]].to_numpy()
    frame["n"] = random.integers(1, 30, n) if outcome == "binomial" else 1
    if outcome == "ordinal":
        latent = scores + random.logistic(size=n)
        frame["y"] = np.digitize(latent, np.quantile(latent, [0.2, 0.55, 0.9]))
    else:
        frame["y"] = random.binomial(frame["n"], expit(scores))
    return case


def seeded(seed: int) -> Case:
    """From 8 to 40 uneven groups of a few rows, whose effects have an sd from 0 to 4."""
    random = np.random.default_rng(seed)
    structure = list(STRUCTURES)[seed % len(STRUCTURES)]
    sizes = 1 + random.geometric(1 / random.choice([3, 6, 12]), random.integers(8, 41))
    sds = random.choice([0, 0.3, 1, 2, 4 if structure == "intercept" else 1.5]), random.choice([0, 0.4, 0.8])
    return simulate(random, structure, OUTCOMES[seed % len(OUTCOMES)], sizes, sds)


class Reference:
    """Minus the log-likelihood, by the textbook. Its parameters: intercepts, slopes, Cholesky factors."""

    def __init__(self, case: Case) -> None:
        self.case, frame = case, case.frame
        self.X, self.y, self.n = frame[["x", "z"]].to_numpy(), frame["y"].to_numpy(), frame["n"].to_numpy()
        self.n_intercepts = 3 if case.outcome == "ordinal" else 1
        self.members = [pd.get_dummies(frame[group]).to_numpy(float) for group, _ in case.terms()]
        self.columns = [np.c_[np.ones(len(frame)), self.X[:, slopes]] for _, slopes in case.terms()]
        self.free = np.nonzero(block_diag(*[np.tri(z.shape[1]) for z in self.columns]))
        self.modes = np.zeros(
            sum(m.shape[1] * z.shape[1] for m, z in zip(self.members, self.columns, strict=True))
        )

    def parameters_of(self, fit: Any) -> np.ndarray:
        case, slopes = self.case, fit.slopes[0] * self.case.scales
        intercepts = fit.intercepts + (-1 if case.outcome == "ordinal" else 1) * slopes @ case.shifts
        factors = []
        for each, (_, own) in zip(fit.random_effects.terms, case.terms(), strict=True):
            basis = np.diag([1.0, *case.scales[own]])
            basis[0, 1:] = (case.scales * case.shifts)[own]
            lengths, axes = np.linalg.eigh(basis @ each.covariance @ basis.T)
            factors.append(np.linalg.qr((axes * np.sqrt(lengths.clip(0))).T)[1].T)
        return np.concatenate([intercepts, slopes, block_diag(*factors)[self.free]])

    def rows(self, scores: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's log-likelihood, its slope by the score, and minus its second derivative."""
        if self.case.outcome != "ordinal":
            logits = scores + intercepts
            ways, p = binom.logpmf(self.y, self.n, 0.5) + self.n * np.log(2), expit(logits)
            return (
                ways + self.y * logits - self.n * np.logaddexp(0, logits),
                self.y - self.n * p,
                self.n * p * (1 - p),
            )
        cuts = np.r_[-np.inf, intercepts, np.inf]
        lower, upper = expit(cuts[self.y] - scores), expit(cuts[self.y + 1] - scores)
        return (
            np.log(np.maximum(upper - lower, 1e-300)),
            lower + upper - 1,
            lower * (1 - lower) + upper * (1 - upper),
        )

    def __call__(self, parameters: np.ndarray) -> float:
        intercepts, slopes, entries = np.split(parameters, [self.n_intercepts, self.n_intercepts + 2])
        if self.case.structure != "intercept":
            return self.laplace(self.X @ slopes, intercepts, entries)
        grid = np.linspace(-8, 8, 801)[:, None]
        by_group = self.rows(self.X @ slopes + entries * grid, intercepts)[0] @ self.members[0]
        return -(logsumexp(by_group - grid**2 / 2, axis=0) - logsumexp(-(grid**2) / 2)).sum()

    def laplace(self, fixed: np.ndarray, intercepts: np.ndarray, entries: np.ndarray) -> float:
        factor = np.zeros((self.free[0].max() + 1,) * 2)
        factor[self.free] = entries
        members = [m for m, z in zip(self.members, self.columns, strict=True) for _ in z.T]
        Z = np.hstack(
            [m * z[:, None] for m, z in zip(members, (np.hstack(self.columns) @ factor).T, strict=True)]
        )
        for _ in range(500):
            logs, pull, curvature = self.rows(fixed + Z @ self.modes, intercepts)
            hessian = (Z.T * curvature) @ Z + np.eye(len(self.modes))
            step = np.linalg.solve(hessian, pull @ Z - self.modes)
            if np.abs(step).max() < 1e-11:
                break
            self.modes += step / max(1, np.abs(Z @ step).max())
        return (self.modes @ self.modes + np.linalg.slogdet(hessian)[1]) / 2 - logs.sum()

    def derivatives(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian, by central differences."""
        steps, here = 1e-3 * np.eye(len(at)), self(at)
        up, down = (np.array([self(at + sign * step) for step in steps]) for sign in (1, -1))
        bends = up + down - 2 * here
        hessian = np.diag(bends)
        for i, j in zip(*np.tril_indices(len(at), -1), strict=True):
            both = self(at + steps[i] + steps[j]) + self(at - steps[i] - steps[j]) - 2 * here
            hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / 2
        return (up - down) / 2e-3, hessian / 1e-6


def against_reference(case: Case) -> dict[str, float]:
    """The error of the log-likelihood, what a Newton step would add to it, and the errors' own error."""
    fit, reference = case.fit(), Reference(case)
    ours = reference.parameters_of(fit)
    gradient, hessian = reference.derivatives(ours)
    covariance = np.linalg.pinv(hessian, 1e-7, hermitian=True)
    errors = np.sqrt(covariance.diagonal()[reference.n_intercepts :][:2])
    return {
        "loglik": abs(reference(ours) + fit.statistics["loglik"]),
        "gap": gradient @ covariance @ gradient / 2 if np.linalg.eigvalsh(hessian)[0] > -1e-3 else np.inf,
        "se": np.abs(fit.coefficients()["se"].to_numpy()[-2:] * case.scales / errors - 1).max(),
        "singular": any(finding.code == "zero_variance" for finding in fit.findings),
    }


_R = """
for (file in commandArgs(TRUE)) {
    d <- read.csv(file)
    for (name in c("a", "g", "h")) d[[name]] <- factor(d[[name]])
    formula <- as.formula(d$formula[1])
    setTimeLimit(cpu = 5)  # clmm can take minutes on crossed slopes
    fit <- try(suppressWarnings(if (d$outcome[1] == "ordinal") {
        d$y <- ordered(d$y)
        ordinal::clmm(formula, d)
    } else glmmTMB::glmmTMB(formula, d, family = binomial)), silent = TRUE)
    setTimeLimit()
    value <- if (inherits(fit, "try-error")) NaN
        else if (inherits(fit, "clmm")) fit$logLik else -fit$fit$objective
    cat(format(value, digits = 15), "\\n")
}
"""


def laplace_in_r(cases: list[Case]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        script, files = Path(folder, "fit.R"), [Path(folder, f"{i}.csv") for i in range(len(cases))]
        script.write_text(_R)
        for case, file in zip(cases, files, strict=True):
            case.frame.assign(formula=case.formula, outcome=case.outcome).to_csv(file, index=False)
        done = subprocess.run(["Rscript", script, *files], capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), float)


# The structure, the outcome, the number of groups and their size, and the sds.
DESIGNS = [
    ("intercept", "binary", 100, 10, (1.0, 0.0)),
    ("intercept", "binary", 300, 6, (3.0, 0.0)),
    ("intercept", "binary", 50, 10, (0.3, 0.0)),
    ("intercept", "binary", 10, 50, (1.0, 0.0)),
    ("intercept", "binary", 50, 10, (0.0, 0.0)),
    ("intercept", "binomial", 30, 4, (0.7, 0.0)),
    ("intercept", "ordinal", 50, 8, (1.0, 0.0)),
    ("slope", "binary", 100, 30, (1.0, 0.6)),
    ("nested", "binary", 120, 20, (0.8, 0.6)),
    ("crossed", "binary", 90, 20, (1.0, 0.6)),
]


def coverage(design: tuple, repeats: int) -> dict[str, float]:
    """The shares of limits that hold the truth, and of tests of no random effects that reject at 5%."""
    structure, outcome, n_groups, size, sds = design
    random, results = np.random.default_rng(0), []
    for _ in range(repeats):
        case = simulate(random, structure, outcome, np.full(n_groups, size), sds)
        case.scales, case.shifts = np.ones(2), np.zeros(2)
        fit = case.fit()
        slopes, variances = fit.coefficients().iloc[-2:], fit.variances()
        truth = [sd for group, own in case.terms() for sd in [sds[group != "g"], *[sds[1]] * len(own)]]
        held = (variances["lower"] <= truth) & (truth <= variances["upper"])
        result = {"slopes": ((slopes["lower"] <= SLOPES) & (slopes["upper"] >= SLOPES)).mean()}
        result |= {"sd": held.iloc[0], "second sd": held.iloc[1] if len(held) > 1 else np.nan}
        if "correlation" in variances:
            last = variances.iloc[-1]
            result["correlation"] = last["correlation_lower"] <= 0.3 <= last["correlation_upper"]
        results.append(result | {"rejects": fit.statistics["random_p"] < 0.05})
    return pd.DataFrame(results).astype(float).mean().to_dict()


def _fittable(seeds: range) -> dict[int, Case]:
    cases = {}
    for seed in seeds:
        try:
            seeded(seed).fit()
        except lk.DataError as error:
            print(f"Seed {seed} is refused: {error}")
        else:
            cases[seed] = seeded(seed)
    return cases


def main(job: str, count: str, first: str = "0") -> None:
    if job == "coverage":
        print(
            pd.DataFrame({str(design): coverage(design, int(count)) for design in DESIGNS})
            .T.round(3)
            .to_string()
        )
        return
    cases = _fittable(range(int(first), int(first) + int(count)))
    if job == "r":
        ours = [case.fit(quadrature=1).statistics["loglik"] for case in cases.values()]
        lead = pd.Series(ours - laplace_in_r(list(cases.values())), list(cases))
        agreed = (lead.abs() <= 1e-4).sum()
        print(f"{agreed} of {len(lead)} agree to 1e-4, and R gave no answer to {lead.isna().sum()}.")
        print("Where they differ, our log-likelihood less R's:", lead[lead.abs() > 1e-4].round(4).to_dict())
        return
    table = pd.DataFrame([against_reference(case) for case in cases.values()], list(cases))
    print(f"{len(table)} problems, {table.pop('singular').sum()} with a variance at zero.")
    print(table.agg(["median", "max", "idxmax"]).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
