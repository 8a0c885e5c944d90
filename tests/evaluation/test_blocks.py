"""Tallies of blocks merge into the tally of the whole, within a bounded size."""

from functools import reduce

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.metrics import average_precision_score, roc_auc_score
from support import predicting

from logitkit.evaluation import Evaluation, evaluate
from logitkit.evaluation.tally import Tally


def in_blocks(y, p, n_blocks, max_groups):
    blocks = zip(np.array_split(y, n_blocks), np.array_split(p, n_blocks), strict=True)
    tallies = (Tally.of(predicting(p), 2, y, max_groups=max_groups) for y, p in blocks)
    return Evaluation(reduce(Tally.merged, tallies), [0, 1], "given rows")


def draw(scores):
    p = expit(scores)
    return (np.random.default_rng(0).random(len(p)) < p).astype(int), p


SCORES = np.random.default_rng(1).normal(size=60_000)


@pytest.mark.parametrize("scores", [SCORES, SCORES * 1e-3 + 2, SCORES - 6, SCORES**3], ids=range(4))
def test_pooling_moves_the_auc_by_less_than_it_says(scores):
    y, p = draw(scores)
    exact, pooled = evaluate(y, p).metrics, in_blocks(y, p, 9, 4096)
    assert 2048 <= len(pooled.ranking().odds) <= 4096
    assert abs(pooled.metrics["auc"] - exact["auc"]) <= pooled.metrics["auc_pooling_error"] < 1e-2
    assert pooled.metrics["ks"] == pytest.approx(exact["ks"], abs=1e-2)
    for name in ("accuracy", "f1", "log_loss", "brier"):
        assert pooled.metrics[name] == pytest.approx(exact[name], rel=1e-12)


def test_the_order_and_size_of_blocks_change_nothing():
    y, p = draw(SCORES)
    by_target = np.argsort(y)
    assert in_blocks(y[by_target], p[by_target], 23, 1000).metrics == pytest.approx(
        in_blocks(y, p, 2, 1000).metrics, rel=1e-10
    )


def test_few_distinct_predictions_stay_exact_and_blocks_may_be_empty():
    y, p = draw(SCORES[:50].round(1))
    assert in_blocks(y, p, 60, 1000).metrics == pytest.approx(evaluate(y, p).metrics, rel=1e-10)


def test_figures_of_a_curve_that_is_walked_in_pieces():
    random = np.random.default_rng(0)
    p = random.random(800_000)
    p[:20_000] = p[20_000:40_000]  # a few ties among mostly distinct predictions
    y = (random.random(len(p)) < p) * 1
    metrics = in_blocks(y, p, 1, None).metrics
    assert metrics["auc"] == pytest.approx(roc_auc_score(y, p), rel=1e-9)
    assert metrics["average_precision"] == pytest.approx(average_precision_score(y, p), rel=1e-9)
    assert metrics["ks"] == pytest.approx(ks_2samp(p[y == 1], p[y == 0]).statistic, rel=1e-9)
    assert metrics["lift"] == pytest.approx(y[np.argsort(-p)[:80_000]].mean() / y.mean(), rel=1e-4)
