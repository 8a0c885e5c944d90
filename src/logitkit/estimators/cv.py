"""Logistic regression whose penalty is chosen by cross-validation."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import StratifiedGroupKFold, check_cv

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.features import is_frame
from logitkit.estimators.parameters import (
    EXACT_SOLVERS,
    ConvergenceWarning,
    check_count,
    limits_of,
    penalty_of,
)
from logitkit.estimators.path import check_numbers, read_path_rows
from logitkit.estimators.rows import Rows
from logitkit.findings import warn
from logitkit.fitting.cross_validation import LOG_LOSS, Curve, each_fold, with_log_loss
from logitkit.fitting.cross_validation_folds import Fold, require_classes, stratified_folds, too_rare
from logitkit.fitting.cross_validation_scorers import held_out_score, named_scorer
from logitkit.fitting.options import check_choice
from logitkit.fitting.path import Shrinkage, Stage, follow
from logitkit.model.predictor import Method

_FOLDS = 5


class LogisticRegressionCV(LinearClassifier):
    """scikit-learn's `LogisticRegressionCV`, with every fit solved to its optimum and no copy of X for a fold.

    Parameters
    ----------
    Cs : the values of `C` to try, or how many to space evenly on a log scale from 1e-4 to 1e4.
    l1_ratios : the values of `l1_ratio` to try. By default only 0, a ridge.
    cv : the number of stratified folds (5 by default), a splitter, or pairs of training and test rows.
    scoring : a scikit-learn scorer or its name; None is the accuracy.
    rule : "best", or "1se" for the strongest penalty that scores within a standard error of the best.
    refit : fit all rows with the chosen penalty. If False, average the folds' best fits instead.
    penalty, multi_class, fit_intercept, class_weight, solver, tol, max_iter : as in `LogisticRegression`.
    verbose : print the chosen penalty.
    dual, intercept_scaling, n_jobs, random_state, use_legacy_attributes : accepted for scikit-learn's sake.
        None of them changes the result, and the last must be False.

    Attributes
    ----------
    C_, l1_ratio_ : the chosen values, out of `Cs_` and `l1_ratios_`.
    scores_, n_iter_ : (folds, l1_ratios, Cs).
    coefs_paths_ : (folds, l1_ratios, Cs, class rows, columns and then any intercept).
    curve_ : the mean score and its standard error along `Cs_`, at `l1_ratio_`, for `logitkit.plot`.
    classes_, coef_, intercept_, model_, n_features_in_, feature_names_in_ : as in `LogisticRegression`.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = "neg_log_loss",
        rule: str = "best",
        refit: bool = True,
        penalty: str = "auto",
        multi_class: str = "auto",
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        verbose: int = 0,
        dual: bool = False,
        intercept_scaling: float = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
    ) -> None:
        self.Cs, self.l1_ratios, self.cv, self.scoring, self.rule = Cs, l1_ratios, cv, scoring, rule
        self.refit, self.penalty, self.multi_class = refit, penalty, multi_class
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose
        self.dual, self.intercept_scaling, self.n_jobs = dual, intercept_scaling, n_jobs
        self.random_state, self.use_legacy_attributes = random_state, use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty and fit the model. Rows with the same value in `groups` share a fold."""
        Cs, ratios = self._grid()
        gap, most = limits_of(self.tol, self.max_iter)
        measure, scorer = (LOG_LOSS, None) if self.scoring == "neg_log_loss" else named_scorer(self.scoring or "accuracy")
        rows = read_path_rows(X, y, sample_weight)
        loss, falling = self._loss(len(rows.classes)), np.argsort(Cs, kind="stable")
        objective = Objective(rows.weighted(self.class_weight).source, loss, None, self.fit_intercept)
        folds, tests = self._folds(rows, objective.source, X, groups)
        require_classes(folds, objective.class_weights, rows.classes.tolist())
        n_scores, width = objective.slope_shape
        scores, iterations = np.empty((len(folds), len(ratios), len(Cs))), np.empty((len(folds), len(ratios), len(Cs)), np.int32)
        paths = np.empty((*scores.shape, n_scores, width + 1))

        def validate(number: int) -> bool:
            train, test = objective.variant(folds[number].train), folds[number].test
            score = scorer and self._scorer(scorer, rows, X, test, tests[number])
            converged = True
            for r, ratio in enumerate(ratios):
                stages = follow(train, Shrinkage(ratio).penalty(train.source), 1 / (Cs[falling] * train.total_weight), Stop(gap, False, most))
                for c, (stage, log_loss) in zip(falling, with_log_loss(stages, test, loss), strict=True):
                    paths[number, r, c, :, :-1], paths[number, r, c, :, -1] = stage.slopes, stage.intercepts
                    scores[number, r, c], iterations[number, r, c] = score(stage) if score else -log_loss, stage.iterations
                    converged &= stage.converged
            return converged

        converged = all(each_fold(validate, len(folds), objective))
        penalties = 1 / (Cs * objective.total_weight)
        r = int(np.nan_to_num(scores.mean(axis=0), nan=-np.inf).T.argmax()) % len(ratios)
        self.curve_ = Curve.of(penalties, scores[:, r], measure, self.rule)
        # Where each fold's part of the answer is.
        picks = (r, self.curve_.chosen) if self.refit else np.unravel_index(scores.transpose(0, 2, 1).reshape(len(folds), -1).argmax(axis=1), (len(Cs), len(ratios)))[::-1]
        self.C_, self.l1_ratio_ = float(Cs[picks[1]].mean()), float(ratios[picks[0]].mean())
        average = paths[np.arange(len(folds)), *picks].mean(axis=0)

        strength = 1 / (self.C_ * objective.total_weight)
        final = objective.variant(penalty=Shrinkage(self.l1_ratio_).penalty(objective.source, strength))
        theta = final.from_raw(average[:, -1], average[:, :-1])
        if self.refit:
            solution = solve(final, theta, False, gap, most)
        else:
            value = objective.first_order(theta).value + final.penalty.value(average[:, :-1])
            solution = Solution(final, theta, value, Status.CONVERGED, "the mean of the folds' fits", 0)
        self._keep(rows, solution, Method("penalized", solution.method, "model", strength, self.l1_ratio_, False, True, bool(self.fit_intercept)))
        self.Cs_, self.l1_ratios_, self.scores_, self.n_iter_ = Cs, ratios, scores, iterations
        self.coefs_paths_ = paths if self.fit_intercept else paths[..., :-1]
        if not (converged and solution.converged):
            warn("Some of the fits have not converged. Leave max_iter out, or try smaller Cs.", ConvergenceWarning)
        if self.verbose:
            print(f"C={self.C_:g}, l1_ratio={self.l1_ratio_:g}: {measure} {self.curve_.mean[self.curve_.chosen]:.6g}")
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The measure that `scoring` names: by default the negated log loss, not the accuracy."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        weighting = {} if sample_weight is None else {"sample_weight": sample_weight}
        return named_scorer(self.scoring)[1](self, X, y, **weighting)

    def _grid(self) -> tuple[Floats, Floats]:
        """Check the parameters, and return the values of C and of l1_ratio to try."""
        for name, choices in (
            ("solver", EXACT_SOLVERS),
            ("penalty", ("auto", "deprecated", "l1", "l2", "elasticnet")),
            ("multi_class", ("auto", "multinomial", "ovr")),
            ("rule", ("best", "1se") if self.refit else ("best",)),
            ("refit", (True, False)),
            ("fit_intercept", (True, False)),
            ("use_legacy_attributes", (False,)),
        ):
            check_choice(name, getattr(self, name), choices)
        if isinstance(self.cv, Integral) and int(self.cv) < 2:
            raise DataError(f"cv must be at least 2 folds, not {self.cv}.")
        self._kind = "ovr" if self.multi_class == "ovr" else "multinomial"
        if isinstance(self.Cs, Integral):
            Cs = np.logspace(-4, 4, check_count("Cs", self.Cs) or 0)
        else:
            Cs = np.asarray(self.Cs, np.float64)
            check_numbers("Cs", np.minimum(Cs, 1.0))  # infinity is allowed: it is no penalty
        given = [None] if self.l1_ratios is None else check_numbers("l1_ratios", self.l1_ratios, 1, closed=True)
        return Cs, np.array(list(dict.fromkeys(penalty_of(self.penalty, 1.0, ratio)[1] for ratio in given)))

    def _splits(self, rows: Rows, X: Any, groups: Any) -> list[tuple[Indices, Indices]]:
        """The numbers of each fold's training and test rows."""
        assert isinstance(rows.source, MemorySource)
        codes, splitter = rows.source.block.target, self.cv
        if splitter is None or isinstance(splitter, Integral):
            sizes = np.bincount(codes)
            if sizes.min() < 2:
                raise too_rare(rows.classes.tolist()[sizes.argmin()])
            count = min(_FOLDS, int(sizes.max())) if splitter is None else splitter
            splitter = count if groups is None else StratifiedGroupKFold(count)
        labels, numbers = rows.classes[codes], np.arange(len(codes))
        try:
            splits = check_cv(splitter, labels, classifier=True).split(X, labels, groups)
            return [(numbers[train], numbers[test]) for train, test in splits]
        except (ValueError, IndexError) as error:
            raise DataError(f"cv cannot split these rows: {error}") from None

    def _folds(self, rows: Rows, weighted: Source, X: Any, groups: Any) -> tuple[list[Fold], list[Any]]:
        """The folds, and their test rows' numbers if rows have any. Class weights count in training only."""
        if isinstance(rows.source, MemorySource):
            splits = self._splits(rows, X, groups)
            folds = [Fold(_only(weighted, train), _only(rows.source, test)) for train, test in splits]
            return folds, [test for _, test in splits]
        if groups is not None or not (self.cv is None or isinstance(self.cv, Integral)):
            raise DataError("A Dask collection's rows have no numbers. Give cv a count, and no groups.")
        sides = (stratified_folds(source, int(self.cv or _FOLDS), 0) for source in (weighted, rows.source))
        folds = [Fold(first.train, second.test) for first, second in zip(*sides, strict=True)]
        return folds, [None] * len(folds)

    def _scorer(self, scorer: Any, rows: Rows, X: Any, test: Any, index: Indices | None) -> Any:
        """A function that scores a stage. A scorer sees the held-out rows of X itself, if they can be had."""
        if index is None:
            return lambda stage: held_out_score(scorer, stage, test, self._loss(len(rows.classes)))
        assert isinstance(rows.source, MemorySource)
        block, fitted = rows.source.block, LinearClassifier()
        fitted.classes_, fitted._features, fitted._kind = rows.classes, rows.features, self._kind
        held_out = _take(X, index), rows.classes[block.target[index]]
        weighting = {} if block.weights is None else {"sample_weight": block.weights[index]}

        def score(stage: Stage) -> float:
            fitted.intercept_, fitted.coef_ = stage.intercepts, stage.slopes
            return scorer(fitted, *held_out, **weighting)

        return score


def _take(X: Any, index: Indices) -> Any:
    if is_frame(X):
        return X.take(index) if hasattr(X, "take") else X[index]
    return X.tocsr()[index] if issparse(X) else np.asarray(X)[index]


def _only(source: Source, index: Indices) -> Source:
    return source.transformed(lambda block: block.reweighted(np.bincount(index, minlength=block.n_rows)))
