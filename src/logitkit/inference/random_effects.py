"""What a multilevel fit adds to a model, and its tables of variances and group effects."""

from __future__ import annotations

from math import log, pi
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri

from logitkit.data.messages import count, option
from logitkit.engine.arrays import Floats
from logitkit.errors import DataError
from logitkit.families.mixed import Integrated, Mixed
from logitkit.findings import Finding
from logitkit.fitting.options import check_number
from logitkit.inference.covariance import inverse_information
from logitkit.inference.result import Result, table_of
from logitkit.model.random_effects import RandomEffects, TermEffects

if TYPE_CHECKING:
    from logitkit.fitting.training import Training
    from logitkit.model.predictor import Predictor

_LOGISTIC_VARIANCE = pi**2 / 3
# Measured against quadrature, Laplace puts an sd 14% too low at three binary rows a group and 28% at two. It
# can be several times too high where a score's posterior has a large variance, as with rare events.
_FEW_ROWS_PER_EFFECT, _WIDE_POSTERIOR = 4, 1.5
_FEW_GROUPS = 5  # fewer leave a variance all but unknown (Gelman and Hill, 2007)


def add_random_effects(model: Predictor, training: Training) -> None:
    """Give a new model its random effects, with their statistics and findings."""
    family, solution = training.family, training.solution
    assert isinstance(family, Mixed) and isinstance(solution, Integrated) and training.minimum is not None
    mixed = solution.mixed
    terms = [
        TermEffects(term, keys.astype(np.float64), *estimate)
        for term, keys, estimate in zip(training.prepared.random, family.keys, mixed.terms, strict=True)
    ]
    n_variances, size = mixed.regression.shape
    of_theta = inverse_information(solution) if size else np.empty((0, 0))
    moves = np.vstack([training.raw_map().reshape(size, size), mixed.regression])
    covariance = moves @ of_theta @ moves.T
    covariance[size:, size:] += mixed.own_covariance
    model.random_effects = random = RandomEffects(terms, covariance, mixed.n_points)

    statistics, findings = model.statistics, model.findings
    statistics["n_params"] += n_variances
    statistics["df_residual"] -= n_variances
    statistics["aic"] += 2 * n_variances
    statistics["bic"] += n_variances * log(statistics["n_observations"])
    statistic = 2 * max(solution.loglik - training.minimum.loglik, 0.0) if any(t.rank for t in terms) else 0.0
    statistics |= {
        "icc": sum(_shares(random)),
        "random_statistic": statistic,
        "random_df": n_variances,
        "random_p": boundary_p(statistic, n_variances),
    }
    findings += [finding for each in terms for finding in _findings(each)]
    if not mixed.integrated:
        message = (
            f"The groups of {terms[0].term.label} differ so much that {mixed.n_points} quadrature points "
            "leave some error in the likelihood. Read the variance as huge, and the estimates as rough."
        )
        findings.append(Finding("quadrature", [terms[0].group], message))
    n_effects = sum(each.rank * len(each.keys) for each in terms)
    sparse = solution.objective.total_weight < _FEW_ROWS_PER_EFFECT * n_effects
    if family.n_points is None and mixed.n_points == 1 and (sparse or mixed.uncertainty > _WIDE_POSTERIOR):
        findings.append(_rough_laplace(terms))


def boundary_p(statistic: float, df: int) -> float:
    """The p-value of a likelihood ratio that sets variances to zero, which is the edge of their range.

    It is an equal mixture of chi-squares on df - 1 and df degrees of freedom: exact where one effect is
    dropped with its covariances (Stram and Lee, 1994), and an upper bound where more are.
    """
    if statistic <= 0:
        return 1.0
    return float((chdtrc(df - 1, statistic) if df > 1 else 0.0) + chdtrc(df, statistic)) / 2


def _findings(each: TermEffects) -> list[Finding]:
    label, columns, findings = each.term.label, [variable.name for variable in each.term.groups], []
    if not each.rank:
        message = (
            f"The variance of {label} is estimated at zero: its groups differ no more than chance would make "
            "them. The other estimates are those of the model without this term."
        )
        findings.append(Finding("zero_variance", columns, message))
    elif each.rank < len(each.names):
        message = (
            f"The effects of {label} are estimated to be perfectly correlated: some combination of them "
            "has a variance of zero. This is the maximum, but a simpler term may fit as well."
        )
        findings.append(Finding("zero_variance", columns, message))
    if len(each.keys) < _FEW_GROUPS:
        message = (
            f"{label} has only {count(len(each.keys), 'group')}, too few to estimate a variance well. "
            f"Consider factor({columns[-1]}) as an ordinary term."
        )
        findings.append(Finding("few_groups", columns, message))
    return findings


def _rough_laplace(terms: list[TermEffects]) -> Finding:
    groups = list(dict.fromkeys(each.group for each in terms))
    width = sum(len(each.names) for each in terms)
    remedy = "Compare with the fit of one random intercept, which is exact."
    if len(groups) == 1 and width <= 4:
        remedy = f"Check with {option('quadrature', 21 if width < 3 else 7)}, which is slower and more exact."
    message = (
        "Each group says little about its own effects, so the Laplace approximation is rough, and the "
        f"variances and slopes may be far off. {remedy}"
    )
    return Finding("laplace", groups, message)


def variances(predictor: Predictor, level: float = 0.95) -> Result:
    """A row for each random effect. A term's `icc` is on its first row."""
    random, tail = _require(predictor, "variances"), (1 - check_number("level", level, 0, 1)) / 2
    first = len(random.covariance) - random.n_variances
    tables = []
    for each, share in zip(random.terms, _shares(random), strict=True):
        width, variance = len(each.names), each.covariance.diagonal()
        lower, upper = _variance_limits(each, tail)
        table = {
            "group": np.full(width, each.group, object),
            "term": np.array(each.names, object),
            "sd": np.sqrt(variance),
            "lower": np.sqrt(lower),
            "upper": np.sqrt(upper),
            "variance": variance,
            "n_groups": np.full(width, len(each.keys)),
            "icc": np.array([share] + [np.nan] * (width - 1)),
        }
        if random.n_variances == 1 and each.term.intercept:
            table |= {
                f"icc_{n}": v / (v + _LOGISTIC_VARIANCE) for n, v in (("lower", lower), ("upper", upper))
            }
        own = slice(first, first := first + width * (width + 1) // 2)
        tables.append(table | _correlations(each, random.covariance[own, own], -ndtri(tail)))
    columns = {
        name: np.concatenate([table.get(name, np.full(len(table["sd"]), np.nan)) for table in tables])
        for name in max(tables, key=len)
    }
    return table_of(predictor, columns, random.method)


def _shares(random: RandomEffects) -> list[float]:
    """Each term's share of the latent variance; with slopes, of its mean over the rows (Johnson, 2014)."""
    total = _LOGISTIC_VARIANCE + sum(each.mean_variance for each in random.terms)
    return [each.mean_variance / total for each in random.terms]


def _variance_limits(each: TermEffects, tail: float) -> tuple[Floats, Floats]:
    """Chi-square limits for variance plus noise, less the noise, as for a balanced analysis of variance.

    Unlike Wald's on the log scale they can reach zero, and are finite there. The mean takes a group.
    """
    variance, degrees = each.covariance.diagonal(), np.maximum(each.degrees, 1.0)
    left = degrees * (1 - 1 / len(each.keys))
    lower, upper = (variance + each.totals * (degrees / chdtri(left, p) - 1) for p in (tail, 1 - tail))
    return np.clip(lower, 0.0, variance), np.maximum(upper, variance)


def _correlations(each: TermEffects, of_estimates: Floats, reach: float) -> dict[str, Floats]:
    """Each effect's with the term's first, second and so on. The limits are Wald's for Fisher's z."""
    covariance, width = each.covariance, len(each.names)
    table: dict[str, Floats] = {}
    for b in range(width - 1):
        values = np.full((3, width), np.nan)
        for a in range(b + 1, width):
            if scale := np.sqrt(covariance[a, a] * covariance[b, b]):
                values[0, a] = r = np.clip(covariance[a, b] / scale, -1.0, 1.0)
            if each.rank == width and abs(r) < 1:
                slopes = np.zeros((width, width))
                slopes[a, b], slopes[[a, b], [a, b]] = 1 / scale, -r / (2 * covariance.diagonal()[[a, b]])
                gradient = slopes[np.tril_indices(width)] / (1 - r**2)
                error = np.sqrt(abs(gradient @ of_estimates @ gradient))
                values[1:, a] = np.tanh(np.arctanh(r) + np.array([-reach, reach]) * error)
        name = f"correlation_{b + 1}" if b else "correlation"
        table |= dict(zip([name, f"{name}_lower", f"{name}_upper"], values, strict=True))
    return table


def group_effects(predictor: Predictor, level: float = 0.95) -> Result:
    """Each group's most likely effects given its rows, in log odds, with their conditional errors."""
    terms = _require(predictor, "group effects").terms
    reach = ndtri(0.5 + check_number("level", level, 0, 1) / 2)
    estimate = np.concatenate([each.effects.ravel() for each in terms])
    se = np.sqrt(np.concatenate([each.uncertainty.diagonal().T.ravel() for each in terms]))
    return table_of(
        predictor,
        {
            "group": np.concatenate([np.full(each.effects.size, each.group, object) for each in terms]),
            "level": np.concatenate([np.tile(each.levels(), len(each.names)) for each in terms]),
            "term": np.concatenate([np.array(each.names, object).repeat(len(each.keys)) for each in terms]),
            "estimate": estimate,
            "se": se,
            "lower": estimate - reach * se,
            "upper": estimate + reach * se,
        },
    )


def _require(predictor: Predictor, wanted: str) -> RandomEffects:
    if predictor.random_effects is None:
        raise DataError(
            f"This model has no {wanted}. Add a random term to its formula, as in y ~ x + (1 | g)."
        )
    return predictor.random_effects
