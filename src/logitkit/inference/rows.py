"""What each row contributes, in terms of its m logits: one for each intercept or threshold."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.data.encoding.passes import Scan, mapped
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.engine.arrays import Floats
    from logitkit.engine.blocks import Block
    from logitkit.engine.designs import Design
    from logitkit.engine.losses import Loss
    from logitkit.engine.objective import Objective
    from logitkit.fitting.training import Training
    from logitkit.model.predictor import Predictor

_DENSE_ENTRIES = 2**20


def used_rows(training: Training) -> Scan:
    """A scan of the `UsedRows` of each batch."""
    return mapped(training.tables.reduce, training.prepared.plan.rows)


def rows_in_memory(source: Source, wanted: str) -> Block:
    if not isinstance(source, MemorySource):
        raise DataError(
            f"{wanted} needs all rows in memory, and this fit read them in parts. "
            "Raise memory_limit, or fit a sample of the data."
        )
    return source.block


def require_independent_rows(model: Predictor, wanted: str) -> None:
    if model.random_effects is not None or not model.family.by_rows:
        groups = "random effects" if model.family.by_rows else "matched sets"
        raise DataError(f"{wanted} needs each row to have a likelihood of its own, which {groups} rule out.")


def spans(n_rows: int, width: int) -> list[slice]:
    """Runs of rows small enough to be held densely, `width` numbers to a row."""
    step = max(_DENSE_ENTRIES // max(width, 32), 64)
    return [slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]


def by_score(loss: Loss, by_logit: Floats) -> Floats:
    """From derivatives by the logits, (..., m, n), those by the scores, (..., K, n)."""
    sums = by_logit if loss.n_scores == loss.n_intercepts else by_logit.sum(axis=-2, keepdims=True)
    return sums if loss.intercept_sign > 0 else -sums


def without_intercepts(objective: Objective, flat: Floats) -> Floats:
    """A matrix, or several, over the flat vector, less any intercepts that the model lacks."""
    lacking = objective.loss.n_intercepts - objective.n_intercepts
    return flat[..., lacking:, lacking:]


def with_intercepts(objective: Objective, covariance: Floats) -> Floats:
    """The reverse, with zeros for them."""
    return np.pad(covariance, (objective.loss.n_intercepts - objective.n_intercepts, 0))


def class_gradients(loss: Loss, scores: Floats, intercepts: Floats, first: int = 0) -> Floats:
    """(n_classes, m, n): the derivative by each logit of each class's log-probability, from `first`."""
    targets = (np.full(scores.shape[1], code) for code in range(first, loss.n_classes))
    return -np.array([loss.evaluate(scores, intercepts, target).intercept_residuals() for target in targets])


def logit_covariances(loss: Loss, design: Design, covariance: Floats) -> Floats:
    """(m, m, n): the covariance of each row's logits, given that of the flat vector."""
    m, k, (n_rows, width) = loss.n_intercepts, loss.n_scores, design.shape
    cross = design.multiply(loss.intercept_sign * covariance[:m, m:].reshape(m * k, width))
    cross = cross.reshape(m, k, n_rows)
    slopes, scores = covariance[m:, m:].reshape(k * width * k, width), np.empty((k, k, n_rows))
    for span in spans(n_rows, len(slopes)):
        rows = design.rows(span)
        products = rows.multiply(slopes).reshape(k, width, k, rows.shape[0])
        scores[:, :, span] = np.einsum("kjln,nj->kln", products, rows.to_dense())
    return covariance[:m, :m, None] + cross + cross.swapaxes(0, 1) + scores


class Deletion(NamedTuple):
    """The effect of leaving out one copy of each row, by one Newton step."""

    leverage: Floats
    residuals: Floats  # (m, n): the loss's gradient at the fit without the copy; NaN at leverage 1
    distance: Floats  # the squared change of the coefficients, in standard errors


def deletion(loss: Loss, block: Block, intercepts: Floats, slopes: Floats, inverse: Floats) -> Deletion:
    """`inverse` is that of the information. With two classes, a residual is divided by 1 - leverage."""
    scores, weights = block.scores(slopes), block.row_weights() / copies(block)
    gradients = class_gradients(loss, scores, intercepts)
    expected = loss.probabilities(scores, intercepts) * weights
    information = np.einsum("cn,ckn,cln->kln", expected, gradients, gradients)
    spread = logit_covariances(loss, block.design, inverse)
    hat = np.einsum("kjn,jln->nkl", information, spread)
    residuals = loss.evaluate(scores, intercepts, block.target, weights).intercept_residuals()

    rest = np.eye(loss.n_intercepts) - hat
    if loss.n_intercepts == 1:
        residuals = residuals / np.where(rest[:, 0, 0] > 1e-8, rest[:, 0, 0], np.nan)
    else:
        alone = np.linalg.det(rest) < 1e-8
        rest[alone] = np.eye(loss.n_intercepts)
        residuals = np.where(alone, np.nan, np.linalg.solve(rest, residuals.T[:, :, None])[:, :, 0].T)
    distance = np.einsum("kn,kln,ln->n", residuals, spread, residuals)
    return Deletion(np.einsum("nkk->n", hat), residuals, distance)


def copies(block: Block) -> Floats:
    """How many identical rows each row stands for."""
    return np.ones(block.n_rows) if block.copies is None else block.copies
