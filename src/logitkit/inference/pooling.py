"""One model from the fits of several imputations, by Rubin's rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from logitkit.data.encoding.factors import Bins, Factor, Woe
from logitkit.engine.arrays import Floats
from logitkit.errors import DataError
from logitkit.inference.covariance import between_factor, square_root
from logitkit.inference.hypotheses import tester
from logitkit.inference.result import fields_of, flat_blocks, flat_vector, require_covariance
from logitkit.inference.statistics import described_test
from logitkit.model.covariance import DegreesOfFreedom
from logitkit.model.predictor import Predictor
from logitkit.model.random_effects import RandomEffects

# Likelihoods do not pool. These are counts, which the imputations share.
_COUNTS = ["n_rows", "n_dropped", "n_observations", "n_events", "n_params", "df_residual"]
_COUNTS += ["n_clusters", "n_strata", "df_design", "n_sets"]


def pooled_fields(models: Sequence[Predictor]) -> dict[str, Any]:
    """The fields of the pooled `Predictor`."""
    first = models[0]
    for number, model in enumerate(models, 1):
        require_covariance(model, "errors to pool")
        if model.degrees.deviations is not None:
            raise DataError(f"Model {number} is pooled already. Give lk.pool all the fits at once.")
        if difference := _difference(first, model):
            raise DataError(f"Fits 1 and {number} cannot be pooled, since they differ in {difference}.")
    estimates = np.array([flat_vector(model) for model in models])
    mean, (intercepts, slopes) = estimates.mean(axis=0), flat_blocks(first).values()
    covariance = np.mean([model.covariance for model in models], axis=0)  # type: ignore[arg-type]
    deviations = (estimates - mean)[:, len(mean) - len(covariance) :]
    complete = min(model.degrees.df or model.statistics.get("df_residual") or 1e9 for model in models)
    counts = {
        key: {model.statistics.get(key) for model in models} for key in _COUNTS if key in first.statistics
    }
    statistics = {key: first.statistics[key] for key, found in counts.items() if len(found) == 1}
    findings = {(f.code, *f.columns): f for model in reversed(models) for f in model.findings}
    firth = any(model.method.estimator == "firth" for model in models)
    pooled = Predictor(
        **fields_of(
            first,
            intercepts=mean[intercepts],
            slopes=mean[slopes].reshape(first.slopes.shape),
            covariance=covariance + _between(deviations),
            covariance_root=_pooled_root(models, deviations),
            degrees=DegreesOfFreedom(max(float(complete), 1.0), deviations),
            random_effects=first.random_effects and _pooled_effects(models, deviations),
            method=replace(first.method, estimator="firth" if firth else "likelihood"),
            statistics=statistics | {"n_imputations": len(models)},
            findings=list(findings.values()),
            profile=None,
            baseline=None,
            known_losses=[],
        )
    )
    if first.slopes.size:
        name, test_of = tester(pooled, None)
        pooled.statistics |= described_test(name, test_of(np.arange(first.slopes.shape[1])))
    return fields_of(pooled)


def _between(deviations: Floats) -> Floats:
    return deviations.T @ deviations * between_factor(len(deviations))


def _pooled_root(models: Sequence[Predictor], deviations: Floats) -> Floats | None:
    if all(model.covariance_root is None for model in models):
        return None
    roots = [
        square_root(require_covariance(m, "")) if m.covariance_root is None else m.covariance_root
        for m in models
    ]
    parts = [np.hstack(roots) / np.sqrt(len(models)), deviations.T * np.sqrt(between_factor(len(models)))]
    return np.linalg.qr(np.hstack(parts).T).R.T


def _pooled_effects(models: Sequence[Predictor], deviations: Floats) -> RandomEffects:
    """The variances are pooled as the coefficients are, and each group's effect on its own."""
    every = [model.random_effects for model in models if model.random_effects is not None]
    terms = []
    for same in zip(*(each.terms for each in every), strict=True):
        names = ("covariance", "mean_variance", "totals", "degrees", "effects", "uncertainty")
        means = {name: np.mean([getattr(term, name) for term in same], axis=0) for name in names}
        spread = np.array([term.effects for term in same]) - means["effects"]
        means["uncertainty"] += np.einsum("iag,ibg->abg", spread, spread) * between_factor(len(same))
        means["mean_variance"] = float(means["mean_variance"])
        terms.append(replace(same[0], **means, rank=max(term.rank for term in same)))
    lower = [np.tril_indices(len(term.covariance)) for term in terms]
    variances = np.array(
        [np.hstack([t.covariance[at] for t, at in zip(e.terms, lower, strict=True)]) for e in every]
    )
    between = _between(np.hstack([deviations, variances - variances.mean(axis=0)]))
    within = np.mean([each.covariance for each in every], axis=0)
    return RandomEffects(terms, within + between, every[0].n_points)


def _difference(first: Predictor, other: Predictor) -> str:
    """What keeps two fits' coefficients from meaning the same, and the remedy."""

    def options(model: Predictor) -> list[Any]:
        method, effects = model.method, model.random_effects
        groups = effects and [(each.term.label, each.levels().tolist()) for each in effects.terms]
        return [model.kind, model.classes, model.roles.target, method.intercept, method.covariance, groups]

    if options(first) != options(other) or first.encoding.offset != other.encoding.offset:
        return "their outcome, kind, errors or groups. Fit each with the same formula and options"
    for one, another in zip(first.encoding.factors, other.encoding.factors, strict=False):
        if one.label == another.label and _state(one) != _state(another):
            return (
                f"what {one.label} learnt from their rows. Fix that in the formula, as in "
                "spline(x, knots=[...]), bins(x, edges=[...]), poly(x, 2, raw=True) or I(x / 10)"
            )
    names = first.encoding.names, other.encoding.names
    if names[0] != names[1] or first.reference_levels != other.reference_levels:
        odd = sorted(set(names[0]) ^ set(names[1]))
        which = f"their columns ({odd[0]})" if odd else "the order of their columns or their reference levels"
        return f"{which}. Fit each with the same formula, and merge any level that only some of them have"
    return "" if first.method.nonparallel == other.method.nonparallel else "nonparallel. Give each the same"


def _state(factor: Factor) -> tuple[Any, ...]:
    """What a factor learnt that gives its coefficients their meaning. Bands' counts do not."""
    if isinstance(factor, Woe):
        return factor.remark, factor.bands.woe.tolist()
    return factor.remark, factor.bands.names if isinstance(factor, Bins) else None
