"""The same service as fit.R, for adelie in its own environment."""

import os
import sys
import time

import adelie
import numpy as np

method, rows, columns, l1_ratio = sys.argv[1:]
X = np.fromfile("X").reshape(int(columns), int(rows)).T
y, penalties = np.fromfile("y"), np.fromfile("penalties")
threads = 1 if method == "serial" else len(os.sched_getaffinity(0))

print("ready", flush=True)
for line in sys.stdin:
    settings = {"alpha": float(l1_ratio), "tol": float(line), "irls_tol": float(line), "n_threads": threads}
    start = time.perf_counter()
    family = adelie.glm.binomial(y)
    if method == "cv":
        adelie.cv_grpnet(
            X, family, min_ratio=penalties[-1] / penalties[0], seed=0, progress_bar=False, **settings
        )
    state = adelie.grpnet(X, family, lmda_path=penalties, early_exit=False, progress_bar=False, **settings)
    seconds = time.perf_counter() - start
    np.c_[state.intercepts, state.betas.toarray()].tofile("coefficients")
    print(seconds, flush=True)
