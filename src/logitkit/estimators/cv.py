"""Logistic regression whose penalty is chosen by cross-validation."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import StratifiedGroupKFold, check_cv

from logitkit.engine.arrays import Indices
from logitkit.engine.sources import Block, MemorySource
from logitkit.errors import DataError
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.dataset import Dataset
from logitkit.estimators.features import is_frame
from logitkit.estimators.parameters import EXACT_SOLVERS, penalty_of, stop_of
from logitkit.estimators.path import check_numbers, read_for_path
from logitkit.fitting.cross_validation import LOG_LOSS, Search
from logitkit.fitting.cross_validation.folds import Fold, too_rare
from logitkit.fitting.cross_validation.scorers import named_scorer
from logitkit.fitting.options import check_choice, check_count
from logitkit.fitting.path import Stage

Split = tuple[Indices, Indices]


class LogisticRegressionCV(LinearClassifier):
    """scikit-learn's `LogisticRegressionCV`, with every fit solved to its optimum.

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
        self._check_parameters()
        stop, rows = stop_of(self.tol, self.max_iter), read_for_path(X, y, sample_weight)
        search = self._search(rows, X, groups)
        family, intercept = self._family(len(rows.classes)), bool(self.fit_intercept)
        result = self._estimate(
            rows, rows.problem(family, self.class_weight, intercept=intercept, stop=stop, search=search)
        )
        problem, trials = result.problem, result.trials
        assert trials is not None and trials.paths is not None
        self.scores_, self.n_iter_, self.curve_ = trials.scores, trials.iterations, trials.curve
        self.coefs_paths_ = trials.paths if intercept else trials.paths[..., :-1]
        self.C_ = float(
            self.Cs_[trials.curve.chosen] if self.refit else 1 / (problem.strength * problem.total_weight)
        )
        self.l1_ratio_ = problem.shrinkage.l1_ratio
        if self.verbose:
            print(f"By {search.measure}: C={self.C_:g}, l1_ratio={self.l1_ratio_:g}")
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The measure that `scoring` names: by default the negated log loss, not the accuracy."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        weighting = {} if sample_weight is None else {"sample_weight": sample_weight}
        return named_scorer(self.scoring)[1](self, X, y, **weighting)

    def _check_parameters(self) -> None:
        """Also settle the values to try."""
        for name, choices in (
            ("solver", EXACT_SOLVERS),
            ("penalty", ("auto", "deprecated", "l1", "l2", "elasticnet")),
            ("multi_class", ("auto", "multinomial", "ovr")),
            ("refit", (True, False)),
            ("rule", ("best", "1se")),
            ("fit_intercept", (True, False)),
        ):
            check_choice(name, getattr(self, name), choices)
        if self.rule == "1se" and not self.refit:
            raise DataError("rule='1se' has no effect with refit=False. Leave one of them out.")
        if self.use_legacy_attributes:
            raise DataError("The attributes have no legacy shapes. Leave use_legacy_attributes out.")
        self._kind = "ovr" if self.multi_class == "ovr" else "multinomial"
        if isinstance(self.Cs, Integral):
            self.Cs_ = np.logspace(-4, 4, check_count("Cs", self.Cs))
        else:
            self.Cs_ = check_numbers("Cs", self.Cs, lambda C: penalty_of("auto", C, 0.0))
        ratios: Any = [None]
        if self.l1_ratios is not None:
            ratios = check_numbers("l1_ratios", self.l1_ratios, lambda ratio: penalty_of("auto", 1.0, ratio))
        self.l1_ratios_ = np.array([*dict.fromkeys(penalty_of(self.penalty, 1.0, r)[1] for r in ratios)])

    def _search(self, rows: Dataset, X: Any, groups: Any) -> Search:
        sampled = not isinstance(rows.source, MemorySource)
        if sampled and groups is not None:
            raise DataError("groups cannot follow the sample of a Dask collection. Compute X first.")
        by_log_loss = self.scoring == "neg_log_loss"
        measure, scorer = (LOG_LOSS, None) if by_log_loss else named_scorer(self.scoring or "accuracy")

        def split(source: MemorySource) -> list[Fold]:
            block = source.block
            splits = self._splits(
                block.design.to_dense() if sampled else X, rows.classes, block.target, groups
            )
            return [Fold(_only(block, train), _only(block, test), test) for train, test in splits]

        return Search(
            split=split,
            l1_ratios=self.l1_ratios_.tolist(),
            Cs=self.Cs_,
            measure=measure,
            scorer=scorer and partial(self._held_out_scorer, scorer, rows, None if sampled else X),
            rule=self.rule,
            refit=bool(self.refit),
            weighted=False,
        )

    def _splits(self, X: Any, classes: np.ndarray, codes: Indices, groups: Any) -> list[Split]:
        """The numbers of each fold's training and test rows."""
        splitter, sizes = self.cv, np.bincount(codes)
        if splitter is None or isinstance(splitter, Integral):
            if sizes.min() < 2:
                raise too_rare(classes.tolist()[sizes.argmin()])
            count = min(5, int(sizes.max())) if splitter is None else check_count("cv", splitter, least=2)
            splitter = count if groups is None else StratifiedGroupKFold(count)
        labels, numbers = classes[codes], np.arange(len(codes))
        try:
            splits = check_cv(splitter, labels, classifier=True).split(X, labels, groups)
            return [(numbers[train], numbers[test]) for train, test in splits]
        except (ValueError, IndexError) as error:
            raise DataError(f"cv cannot split these rows: {error}") from None

    def _held_out_scorer(self, scorer: Any, rows: Dataset, X: Any, fold: Fold) -> Callable[[Stage], float]:
        """A scorer may read X, so it gets the held-out rows themselves; of a sample, their design."""
        fitted, test = LinearClassifier(), fold.test_rows
        assert test is not None
        block = fold.test.block.rows(test)
        fitted.classes_, fitted._features, fitted._kind = rows.classes, rows.features, self._kind
        if X is None:
            X, fitted._features = block.design.to_dense(), None
        elif is_frame(X):
            X = X.take(test) if hasattr(X, "take") else X[test]
        else:
            X = X.tocsr()[test] if issparse(X) else np.asarray(X)[test]
        weighting = {"sample_weight": block.weights} if np.ptp(block.row_weights()) else {}

        def score(stage: Stage) -> float:
            fitted.intercept_, fitted.coef_ = stage.intercepts, stage.slopes
            return scorer(fitted, X, rows.classes[block.target], **weighting)

        return score


def _only(block: Block, index: Indices) -> MemorySource:
    return MemorySource(block.reweighted(np.bincount(index, minlength=block.n_rows)))
