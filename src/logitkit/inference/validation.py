"""How much a model's scores on its own training rows flatter it, by Efron's optimism bootstrap."""

import numpy as np

from logitkit.data.survey import Survey
from logitkit.data.table.columns import RowIndex
from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.errors import DataError
from logitkit.evaluation.calibration import calibration_line
from logitkit.evaluation.tally import Predictions, Tally
from logitkit.fitting.options import check_count
from logitkit.fitting.training import Training
from logitkit.inference.result import Result, table_of, texts
from logitkit.inference.rows import require_independent_rows, rows_in_memory
from logitkit.model.predictor import Predictor
from logitkit.progress import advance

_METRICS = ["auc", "brier", "calibration_slope"]


def validate(model: Predictor, training: Training, resamples: int = 200, seed: int = 0) -> Result:
    """Refit on resamples, and correct each metric by how much better they score on their own rows."""
    require_independent_rows(model, "The bootstrap")
    # Class weights shape the fit, not its scores.
    observed = rows_in_memory(training.observed, "The bootstrap")
    resamples = check_count("resamples", resamples)
    generator = np.random.default_rng(check_count("seed", seed, 0))
    gains, survey = np.full((resamples, len(_METRICS)), np.nan), training.prepared.survey
    for done in range(resamples):
        advance("Resampling", done, resamples)
        drawn = _draw(observed, generator) if survey is None else _draw_units(survey, observed, generator)
        if observed.reweighted(drawn).class_weights(len(model.classes)).all():
            rows, *coefficients = training.resampled(drawn)
            probabilities = model.family.probabilities(rows.block, *coefficients)
            own, everywhere = _scores(probabilities, observed, [drawn, 1.0])
            gains[done] = own - everywhere
    usable = np.isfinite(gains).sum(axis=0)
    if not usable.any():
        raise DataError("Every resample lacked a class, so none could be fitted. Merge the rarest classes.")
    apparent = _scores(model.probabilities(observed), observed, [1.0])[0]
    optimism = np.nansum(gains, axis=0) / np.where(usable, usable, np.nan)
    columns = {"metric": texts(_METRICS), "apparent": apparent, "optimism": optimism}
    columns |= {"corrected": apparent - optimism, "resamples": usable}
    fixed = "the penalty is not chosen again in each resample" if model.method.cross_validated else ""
    return table_of(model, columns, fixed)


def _draw(block: Block, generator: np.random.Generator) -> Floats:
    """The factor on each row's weight in one resample of the clusters, or else of the copies of rows."""
    if block.cluster is None and block.copies is not None:
        counts = block.copies
        return generator.multinomial(max(round(counts.sum()), 1), counts / counts.sum()) / counts
    count = block.n_rows if block.cluster is None else block.cluster.max() + 1
    drawn = np.bincount(generator.integers(count, size=count), minlength=count).astype(np.float64)
    return drawn if block.cluster is None else drawn[block.cluster]


def _draw_units(survey: Survey, block: Block, generator: np.random.Generator) -> Floats:
    """The same for a survey, by Rao and Wu's bootstrap: n - 1 of each stratum's n units."""
    strata = survey.stratum_of if survey.units else np.asarray(block.stratum)
    sizes, drawn = survey.sizes, np.ones(len(strata))
    for code in np.flatnonzero(sizes > 1):
        own, n = np.flatnonzero(strata == code), sizes[code]
        drawn[own] = np.bincount(generator.integers(n, size=n - 1), minlength=n)[: len(own)] * n / (n - 1)
    return drawn if block.cluster is None else drawn[block.cluster]


def _scores(probabilities: Floats, block: Block, factors: list[Floats | float]) -> Floats:
    """The metrics under each factor on the weights. Past two classes, AUC and slope are class means."""
    scores, predicted = [], np.zeros(block.n_rows, np.intp)  # no metric here uses the predicted class

    def predict(rows: RowIndex) -> Predictions:
        return Predictions(probabilities[:, rows], predicted[rows])

    for factor in factors:
        tally = Tally.of(predict, len(probabilities), block.target, block.row_weights() * factor)
        auc, slope = np.mean([(each.auc, calibration_line(each)[1]) for each in tally.rankings], axis=0)
        scores.append([auc, tally.squared_error / tally.confusion.sum(), slope])
    return np.array(scores)
