"""The penalised objectives in plain NumPy, to judge a fit without any of the package's own code."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax


@dataclass
class Problem:
    kind: str
    X: np.ndarray
    y: np.ndarray
    l1: np.ndarray | float = 0.0
    l2: np.ndarray | float = 0.0
    signs: np.ndarray | float = 0.0
    weights: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    intercept: bool = True

    def smooth(self, intercepts, slopes, X=None):
        """Mean loss plus ridge, with its gradients by the intercepts and the slopes."""
        X, y = self.X if X is None else X, self.y
        share = np.broadcast_to(self.weights, len(y)) / np.broadcast_to(self.weights, len(y)).sum()
        scores = slopes @ X.T + self.offset
        if self.kind == "binary":
            z = scores + intercepts[0]
            losses, residuals = np.logaddexp(0, z[0]) - y * z[0], (expit(z) - y) * share
            by_intercept = residuals.sum(axis=1)
        elif self.kind == "multinomial":
            logs = log_softmax(scores + intercepts[:, None], axis=0)
            losses, residuals = -logs[y, np.arange(len(y))], (np.exp(logs) - np.eye(len(logs))[y].T) * share
            by_intercept = residuals.sum(axis=1)
        else:
            edges = np.r_[-np.inf, intercepts, np.inf]
            high, low = edges[y + 1] - scores[0], edges[y] - scores[0]
            chance = np.where(low > 0, expit(-low) - expit(-high), expit(high) - expit(low)).clip(1e-300)
            upper, lower = (expit(z) * expit(-z) / chance * share for z in (high, low))
            losses, residuals = -np.log(chance), (upper - lower)[None]
            by_intercept = (
                np.bincount(y, lower, len(edges) - 1)[1:] - np.bincount(y, upper, len(edges) - 1)[:-1]
            )
        value = losses @ share + np.sum(self.l2 * slopes**2) / 2
        return value, by_intercept * self.intercept, residuals @ X + self.l2 * slopes

    def value(self, intercepts, slopes):
        return self.smooth(intercepts, slopes)[0] + np.sum(self.l1 * np.abs(slopes))

    def _standard(self, intercepts, slopes):
        """Centred columns, the intercepts that go with them, and the columns' sizes."""
        center = self.X.mean(axis=0) * self.intercept
        X = self.X - center
        size = np.sqrt((X**2).mean(axis=0))
        return X, intercepts + (-1 if self.kind == "ordinal" else 1) * (slopes @ center), size + (size == 0)

    def violation(self, intercepts, slopes):
        """The largest breach of the optimality conditions, for columns of unit size."""
        if np.any(slopes * self.signs < 0):
            return np.inf
        X, intercepts, size = self._standard(intercepts, slopes)
        _, by_intercept, by_slope = self.smooth(intercepts, slopes, X)
        at_zero = np.where(by_slope * self.signs > 0, 0.0, np.abs(by_slope) - self.l1).clip(0)
        breach = np.where(slopes == 0, at_zero, np.abs(by_slope + self.l1 * np.sign(slopes)))
        return max(np.abs(by_intercept).max(), (breach / size).max())

    def gap(self, intercepts, slopes):
        """The share of the objective that L-BFGS-B can still remove, with each slope split by its sign."""
        X, intercepts, size = self._standard(intercepts, slopes)
        m, shape = len(intercepts), (2, *slopes.shape)

        def function(vector):
            up, down = vector[m:].reshape(shape) / size
            value, by_intercept, by_slope = self.smooth(vector[:m], up - down, X)
            by_part = np.array([self.l1 + by_slope, self.l1 - by_slope]) / size
            return value + np.sum(self.l1 * (up + down)), np.r_[by_intercept, by_part.ravel()]

        start = np.r_[intercepts, (np.array([slopes, -slopes]).clip(0) * size).ravel()]
        signs = np.broadcast_to(self.signs, slopes.shape)
        bounds = [(None, None)] * m + [
            (0, 0 if closed else None) for closed in np.ravel([signs < 0, signs > 0])
        ]
        options = {"ftol": 0, "gtol": 0, "maxiter": 100}
        best = minimize(function, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).fun
        return function(start)[0] / best - 1


def draw(kind, X, seed=0, n_classes=4):
    """Class codes that depend on a few of the columns."""
    random = np.random.default_rng(seed)
    standard = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)
    slopes = np.zeros((n_classes, X.shape[1]))
    slopes[:, random.permutation(X.shape[1])[:6]] = random.normal(size=(n_classes, min(6, X.shape[1]))) * 0.7
    scores = slopes @ standard.T
    if kind == "multinomial":
        return np.argmax(scores + random.gumbel(size=scores.shape), axis=0)
    cuts = [0.3] if kind == "binary" else np.linspace(-1.5, 1.5, n_classes - 1)
    return np.digitize(scores[0] + random.logistic(size=len(X)), cuts)
