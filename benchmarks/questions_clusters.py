"""How often pure noise is significant at the 5% level, with few clusters of very different sizes.

Run `python -m benchmarks.questions_clusters [SAMPLES]`.
"""

import sys
import warnings

import numpy as np

import logitkit as lk

MEAN_SIZE = 60


def rejections(n_clusters: int, n_samples: int) -> np.ndarray:
    """The shares for a predictor that varies within clusters, and for one that varies only between them.

    The largest cluster is eight times the smallest. Each has its own intercept and its own slope.
    """
    rng, hits = np.random.default_rng(n_clusters), []
    sizes = np.geomspace(1, 8, n_clusters)
    cluster = np.repeat(np.arange(n_clusters), np.round(sizes * MEAN_SIZE / sizes.mean()).astype(int))
    for _ in range(n_samples):
        intercept, slope, between = rng.normal(size=(3, n_clusters))[:, cluster]
        within = rng.normal(size=len(cluster))
        y = 0.7 * intercept + 0.3 * slope * within + rng.logistic(size=len(cluster)) > 0.5
        data = {"y": y, "within": within, "between": between, "cluster": cluster}
        with warnings.catch_warnings(action="ignore", category=lk.FindingWarning):
            fit = lk.fit("y ~ within + between", data, cluster="cluster")
        hits.append(fit.plain_table("coefficients")["p"][1:] < 0.05)
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    print("| Clusters | Within | Between |\n| --- | --- | --- |")
    for count in (4, 10, 30):
        shares = rejections(count, int(sys.argv[1]) if sys.argv[1:] else 4000)
        print(f"| {count} | {shares[0]:.1%} | {shares[1]:.1%} |")
