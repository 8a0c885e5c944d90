"""Logistic regression whose penalty is chosen by cross-validation."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import StratifiedGroupKFold, check_cv

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.sources import Block, MemorySource
from logitkit.errors import DataError
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.features import Features, is_frame
from logitkit.estimators.parameters import EXACT_SOLVERS, ConvergenceWarning, limits_of, penalty_of
from logitkit.estimators.path import check_numbers, read_path_rows
from logitkit.estimators.rows import Rows
from logitkit.findings import warn
from logitkit.fitting.cross_validation import LOG_LOSS, Curve, each_fold, with_log_loss
from logitkit.fitting.cross_validation.folds import Fold, require_classes, rows_to_split, too_rare
from logitkit.fitting.cross_validation.scorers import named_scorer
from logitkit.fitting.options import check_choice, check_count
from logitkit.fitting.path import Shrinkage, Stage, follow
from logitkit.model.predictor import Method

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
        gap, most = limits_of(self.tol, self.max_iter)
        rows = read_path_rows(X, y, sample_weight)
        weighted = rows.weighted(self.class_weight)
        objective = Objective(weighted.source, self._loss(len(rows.classes)), None, self.fit_intercept)
        measure, paths, iterations, converged = self._try_all(rows, X, groups, Stop(gap, False, most))

        # Each fold's part in the answer, as positions among the ratios and the Cs. Ties go to the first C.
        scores = np.nan_to_num(self.scores_.transpose(0, 2, 1), nan=-np.inf)
        ratio = int(scores.sum(axis=0).argmax()) % len(self.l1_ratios_)
        penalties = 1 / (self.Cs_ * objective.total_weight)
        self.curve_ = Curve.of(penalties, self.scores_[:, ratio], measure, self.rule)
        if self.refit:
            Cs, ratios = np.array([self.curve_.chosen]), np.array([ratio])
        else:
            Cs, ratios = np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), len(self.l1_ratios_))
        self.C_, self.l1_ratio_ = float(self.Cs_[Cs].mean()), float(self.l1_ratios_[ratios].mean())
        average = paths[np.arange(len(paths)), ratios, Cs].mean(axis=0)

        strength = 1 / (self.C_ * objective.total_weight)
        final = objective.variant(penalty=Shrinkage(self.l1_ratio_).penalty(objective.source, strength))
        theta = final.from_raw(average[:, -1], average[:, :-1])
        if self.refit:
            solution = solve(final, theta, False, gap, most)
        else:
            value = objective.first_order(theta).value + final.penalty.value(average[:, :-1])
            solution = Solution(final, theta, value, Status.CONVERGED, "the mean of the folds' fits", 0)
        method = Method(
            "penalized",
            solution.method,
            penalty=strength,
            l1_ratio=self.l1_ratio_,
            cross_validated=True,
            intercept=bool(self.fit_intercept),
        )
        self._keep(weighted, solution, method)
        self.n_iter_, self.coefs_paths_ = iterations, paths if self.fit_intercept else paths[..., :-1]
        if not (converged and solution.converged):
            warn("Some fits have not converged. Leave max_iter out, or try smaller Cs.", ConvergenceWarning)
        if self.verbose:
            print(f"By {measure}: C={self.C_:g}, l1_ratio={self.l1_ratio_:g}")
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

    def _try_all(self, rows: Rows, X: Any, groups: Any, stop: Stop) -> tuple[str, Floats, Any, bool]:
        """Set `scores_`. Returns its measure, all coefficients and iterations, and whether all converged."""
        loss, source = self._loss(len(rows.classes)), rows_to_split(rows.source, len(rows.classes))
        if source is not rows.source:
            if groups is not None:
                raise DataError("groups cannot follow the sample of a Dask collection. Compute X first.")
            X = source.block.design.to_dense()
            rows = rows._replace(source=source, features=Features(source.n_columns))
        weighted = rows.weighted(self.class_weight).source  # class weights count in training only
        assert isinstance(weighted, MemorySource)
        splits = self._splits(X, rows.classes, source.block.target, groups)
        folds = [Fold(_only(weighted.block, train), _only(source.block, test)) for train, test in splits]
        objective = Objective(weighted, loss, None, self.fit_intercept)
        require_classes(folds, objective.class_weights, rows.classes.tolist())

        by_log_loss = self.scoring == "neg_log_loss"
        measure, scorer = (LOG_LOSS, None) if by_log_loss else named_scorer(self.scoring or "accuracy")
        shape, order = (len(folds), len(self.l1_ratios_), len(self.Cs_)), np.argsort(self.Cs_, kind="stable")
        self.scores_, iterations = np.empty(shape), np.empty(shape, np.int32)
        paths = np.empty((*shape, loss.n_scores, source.n_columns + 1))

        def validate(number: int) -> bool:
            train, converged = objective.variant(folds[number].train), True
            strengths = 1 / (self.Cs_[order] * train.total_weight)
            score = scorer and self._held_out_scorer(scorer, rows, X, source.block, splits[number][1])
            for r, ratio in enumerate(self.l1_ratios_):
                stages = follow(train, Shrinkage(ratio).penalty(train.source), strengths, stop)
                for c, (stage, log_loss) in zip(
                    order, with_log_loss(stages, folds[number].test, loss), strict=True
                ):
                    paths[number, r, c, :, :-1], paths[number, r, c, :, -1] = stage.slopes, stage.intercepts
                    self.scores_[number, r, c] = score(stage) if score else -log_loss
                    iterations[number, r, c] = stage.iterations
                    converged &= stage.converged
            return converged

        return measure, paths, iterations, all(each_fold(validate, len(folds), objective))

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

    def _held_out_scorer(
        self, scorer: Any, rows: Rows, X: Any, block: Block, test: Indices
    ) -> Callable[[Stage], float]:
        """A scorer may read X, so it gets the held-out rows themselves."""
        fitted = LinearClassifier()
        fitted.classes_, fitted._features, fitted._kind = rows.classes, rows.features, self._kind
        if is_frame(X):
            X = X.take(test) if hasattr(X, "take") else X[test]
        else:
            X = X.tocsr()[test] if issparse(X) else np.asarray(X)[test]
        weighting = {} if block.weights is None else {"sample_weight": block.weights[test]}

        def score(stage: Stage) -> float:
            fitted.intercept_, fitted.coef_ = stage.intercepts, stage.slopes
            return scorer(fitted, X, rows.classes[block.target[test]], **weighting)

        return score


def _only(block: Block, index: Indices) -> MemorySource:
    return MemorySource(block.reweighted(np.bincount(index, minlength=block.n_rows)))
