"""Logistic regression whose penalty is chosen by cross-validation."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from logitkit.engine.arrays import Indices
from logitkit.engine.sources import Block, MemorySource
from logitkit.errors import DataError
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.dataset import Dataset
from logitkit.estimators.features import as_numpy, require_aligned
from logitkit.estimators.parameters import EXACT_SOLVERS, kind_of, penalty_of, stop_of
from logitkit.estimators.path import check_numbers, read_for_path
from logitkit.findings import warn
from logitkit.fitting.cross_validation import LOG_LOSS, Search
from logitkit.fitting.cross_validation.folds import Fold
from logitkit.fitting.cross_validation.scorers import held_out_score, named_scorer
from logitkit.fitting.options import check_choice, check_count
from logitkit.fitting.path import Stage
from logitkit.progress import watched

# Values of `scoring` that ask for nothing: ours, and scikit-learn's default.
_NOT_GIVEN = ("auto", "warn")


class LogisticRegressionCV(LinearClassifier):
    """scikit-learn's `LogisticRegressionCV`, with every fit solved to its optimum.

    Parameters
    ----------
    Cs : the values of `C` to try, or how many to space evenly on a log scale from 1e-4 to 1e4.
    l1_ratios : the values of `l1_ratio` to try. By default only 0, a ridge.
    cv : the number of stratified folds (5 by default), a splitter, or pairs of training and test rows.
    scoring : a scikit-learn scorer or its name; None is the accuracy. By default the penalty is chosen by
        the log loss, and `score` is the accuracy.
    rule : "best", or "1se" for the strongest penalty that scores within a standard error of the best.
    refit : fit all rows with the chosen penalty. If False, average the folds' best fits instead.
    penalty, multi_class, fit_intercept, class_weight, solver, tol, max_iter : as in `LogisticRegression`.
    verbose : print the chosen penalty.
    use_legacy_attributes : give the attributes the shapes that they had up to scikit-learn 1.9.
    dual, intercept_scaling, n_jobs, random_state : accepted for scikit-learn's sake, and without effect.

    Attributes
    ----------
    C_, l1_ratio_ : the chosen values, out of `Cs_` and `l1_ratios_`.
    scores_, n_iter_ : (folds, l1_ratios, Cs).
    coefs_paths_ : (folds, l1_ratios, Cs, class rows, columns and then any intercept).
    curve_ : the mean score and its standard error along `Cs_`, at `l1_ratio_`, for `logitkit.plot`.

    The others are those of `LogisticRegression`.

    >>> X = pd.read_csv("examples/data/birthwt.csv")
    >>> y = X.pop("low")
    >>> lk.LogisticRegressionCV(Cs=[0.1, 1, 10], cv=4).fit(X, y).scores_.shape
    (4, 1, 3)
    """

    __metadata_request__fit: ClassVar = {"groups": True}  # as a group splitter asks for them

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = "auto",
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
        use_legacy_attributes: bool | str = False,
    ) -> None:
        self.Cs, self.l1_ratios, self.cv, self.scoring, self.rule = Cs, l1_ratios, cv, scoring, rule
        self.refit, self.penalty, self.multi_class = refit, penalty, multi_class
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose
        self.dual, self.intercept_scaling, self.n_jobs = dual, intercept_scaling, n_jobs
        self.random_state, self.use_legacy_attributes = random_state, use_legacy_attributes

    @watched()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any) -> Self:
        """Choose the penalty and fit the model. Rows with the same value in `groups` share a fold.

        With scikit-learn's metadata routing, `metadata` goes to the splitter or scorer that asks for it.

        >>> X = pd.read_csv("examples/data/birthwt.csv")
        >>> y = X.pop("low")
        >>> lk.LogisticRegressionCV(Cs=[0.001, 1]).fit(X, y, groups=X["age"]).C_
        1.0
        """
        self._check_parameters()
        stop, rows = stop_of(self.tol, self.max_iter), read_for_path(X, y, sample_weight)
        if isinstance(rows.source, MemorySource):
            require_aligned(X=X, y=y, groups=groups)
        for_splitter, for_scorer = self._routed("fit", sample_weight, metadata)
        search = self._search(
            rows, as_numpy(X, "X"), for_splitter | {"groups": as_numpy(groups, "groups")}, for_scorer
        )
        family, intercept = self._family(len(rows.classes)), bool(self.fit_intercept)
        result = self._estimate(
            rows, rows.problem(family, self.class_weight, intercept=intercept, stop=stop, search=search)
        )
        problem, trials = result.problem, result.trials
        assert trials is not None and trials.paths is not None
        C = self.Cs_[trials.curve.chosen] if self.refit else 1 / (problem.strength * problem.total_weight)
        self.C_: Any = float(C)
        self.l1_ratio_: Any = problem.shrinkage.l1_ratio
        self.scores_: Any = trials.scores
        self.coefs_paths_: Any = trials.paths if intercept else trials.paths[..., :-1]
        self.n_iter_, self.curve_ = trials.iterations, trials.curve
        if self.verbose:
            print(f"By {search.measure}: C={self.C_:g}, l1_ratio={self.l1_ratio_:g}")
        if self.use_legacy_attributes:
            self._to_legacy_shapes()
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> float:
        """The accuracy or, if `scoring` was given, that measure.

        >>> X, y = np.arange(20)[:, None], np.arange(20) > 9
        >>> lk.LogisticRegressionCV().fit(X, y).score(X, y)
        1.0
        """
        for_scorer = self._routed("score", sample_weight, metadata)[1]
        if self.scoring is None or self.scoring in _NOT_GIVEN:
            return super().score(X, y, sample_weight)
        with config_context(array_api_dispatch=False):  # not every metric takes tensors
            return named_scorer(self.scoring)[1](self, X, as_numpy(y, "y"), **for_scorer)

    def get_metadata_routing(self) -> MetadataRouter:
        """What this estimator, its splitter and its scorer ask for, for scikit-learn's metadata routing."""
        to_scorer = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=self.scoring, method_mapping=to_scorer)
        )

    def _routed(self, method: str, weights: Any, metadata: dict[str, Any]) -> tuple[dict, dict]:
        """The arguments for the splitter and for the scorer, which gets the weights unless it has a say."""
        weighting = {} if weights is None else {"sample_weight": weights}
        if not get_config()["enable_metadata_routing"]:
            if metadata:
                raise DataError(
                    f"Passing {sorted(metadata)} to {method} is only supported if "
                    "enable_metadata_routing=True. Set that with sklearn.set_config, or leave them out."
                )
            return {}, weighting
        has_say = hasattr(self.scoring, "get_metadata_routing")
        routed = process_routing(self, method, **metadata, **weighting if has_say else {})
        if method == "score" and has_say and weighting and not routed.scorer.score:
            raise TypeError(  # as scikit-learn words it
                "LogisticRegressionCV.score got unexpected argument(s) {'sample_weight'}, which are not "
                "routed to any object."
            )
        return dict(routed.splitter.get("split", {})), dict(routed.scorer.score) | (
            {} if has_say else weighting
        )

    def _penalty_used(self) -> tuple[float, float]:
        return float(np.max(self.C_)), float(np.max(self.l1_ratio_))

    def _to_legacy_shapes(self) -> None:
        """By class, with the axes (folds, Cs, l1_ratios); the last only if `l1_ratios` was given."""
        labels = self.classes_[-len(self.coef_) :].tolist()
        ratios = slice(None) if np.ndim(self.l1_ratios) else 0
        scores, iterations, paths = (
            each.swapaxes(1, 2)[:, :, ratios] for each in (self.scores_, self.n_iter_, self.coefs_paths_)
        )
        self.scores_, self.n_iter_ = dict.fromkeys(labels, scores), iterations[None]
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.C_, self.l1_ratio_ = np.full(len(labels), self.C_), np.full(len(labels), self.l1_ratio_)

    def _check_parameters(self) -> None:
        """Also settle the values to try."""
        for name, choices in (
            ("solver", EXACT_SOLVERS),
            ("penalty", ("auto", "deprecated", "l1", "l2", "elasticnet")),
            ("refit", (True, False)),
            ("rule", ("best", "1se")),
            ("fit_intercept", (True, False)),
        ):
            check_choice(name, getattr(self, name), choices)
        if self.rule == "1se" and not self.refit:
            raise DataError("rule='1se' has no effect with refit=False. Leave one of them out.")
        self._kind = kind_of(self.multi_class)
        if isinstance(self.Cs, Integral):
            self.Cs_ = np.logspace(-4, 4, check_count("Cs", self.Cs))
        else:
            self.Cs_ = check_numbers("Cs", self.Cs, lambda C: penalty_of("auto", C, 0.0))
        ratios: Any = [None]
        if self.l1_ratios is not None and not (isinstance(self.l1_ratios, str) and self.l1_ratios == "warn"):
            ratios = check_numbers("l1_ratios", self.l1_ratios, lambda ratio: penalty_of("auto", 1.0, ratio))
        self.l1_ratios_ = np.array([*dict.fromkeys(penalty_of(self.penalty, 1.0, r)[1] for r in ratios)])

    def _search(
        self, rows: Dataset, X: Any, for_splitter: dict[str, Any], for_scorer: dict[str, Any]
    ) -> Search:
        sampled = not isinstance(rows.source, MemorySource)
        if sampled and for_splitter["groups"] is not None:
            raise DataError("groups cannot follow the sample of a Dask collection. Compute X first.")
        scoring = "neg_log_loss" if self.scoring in _NOT_GIVEN else self.scoring or "accuracy"
        (measure, scorer), family = named_scorer(scoring), self._family(len(rows.classes))

        def split(source: MemorySource) -> list[Fold]:
            block = source.block
            splits = self._splits(
                block.design.to_dense() if sampled else X, rows.classes, block.target, for_splitter
            )
            folds = [Fold(_only(block, train), _only(block, test), test) for train, test in splits]
            _check_folds(folds, source.class_weights(family.n_classes) > 0, rows.classes)
            return folds

        def scorer_of(fold: Fold) -> Any:
            if not isinstance(scoring, str):
                return self._on_given_rows(scorer, rows, None if sampled else X, for_scorer, fold)
            # The search's own log loss is quicker. But scikit-learn's clips the loss of a class that the
            # fit has not seen, which would else say more about where the solver stopped than about C.
            if scoring == "neg_log_loss" and fold.train.class_weights(family.n_classes).all():
                return None
            return partial(held_out_score, scorer, family, fold.test)

        return Search(
            split=split,
            l1_ratios=self.l1_ratios_.tolist(),
            Cs=self.Cs_,
            measure=LOG_LOSS if scoring == "neg_log_loss" else measure,
            scorer=scorer_of,
            rule=self.rule,
            refit=bool(self.refit),
            weighted=False,
        )

    def _splits(
        self, X: Any, classes: np.ndarray, codes: Indices, given: dict[str, Any]
    ) -> list[tuple[Indices, Indices]]:
        """The numbers of each fold's training and test rows."""
        splitter = self.cv
        if splitter is None or isinstance(splitter, Integral):
            largest = int(np.bincount(codes).max())
            count = min(5, largest) if splitter is None else check_count("cv", splitter, least=2)
            splitter = count if given["groups"] is None else StratifiedGroupKFold(count)
        labels, numbers = classes[codes], np.arange(len(codes))
        try:
            splits = check_cv(splitter, labels, classifier=True).split(X, labels, **given)
            return [(numbers[train], numbers[test]) for train, test in splits]
        except (ValueError, IndexError) as error:
            raise DataError(f"cv cannot split these rows: {error}") from None

    def _on_given_rows(
        self, scorer: Any, rows: Dataset, X: Any, metadata: dict[str, Any], fold: Fold
    ) -> Callable[[Stage], float]:
        """A user's own scorer may read X, so it gets the held-out rows; of a sample, their design."""
        fitted, test, n_rows = LinearClassifier(), fold.test_rows, fold.test.n_rows
        assert test is not None
        block = fold.test.block.rows(test)
        fitted.classes_, fitted._kind = rows.classes, self._kind
        if X is None:
            X = block.design.to_dense()
        else:
            X, fitted._features = _taken(X, test), rows.features
        held_out = {
            name: _taken(value, test) if np.shape(value)[:1] == (n_rows,) else value
            for name, value in metadata.items()
        }
        if "sample_weight" in metadata:
            held_out["sample_weight"] = block.weights

        def score(stage: Stage) -> float:
            fitted.intercept_, fitted.coef_ = stage.intercepts, stage.slopes
            return scorer(fitted, X, rows.classes[block.target], **held_out)

        return score


def _check_folds(folds: list[Fold], present: np.ndarray, classes: np.ndarray) -> None:
    trained = np.array([fold.train.class_weights(len(classes)) > 0 for fold in folds])
    tested = np.array([fold.test.class_weights(len(classes)) > 0 for fold in folds])
    if not (len(folds) and trained.any(axis=1).all() and tested.any(axis=1).all()):
        raise DataError("cv must give folds that each have training and test rows with some weight.")
    if len(rare := classes[present & ~trained.all(axis=0)]):
        warn(
            f"A fold holds out every row of the class {rare.tolist()[0]!r}, so its fits cannot predict that "
            "class. Shuffle or stratify the folds, or merge rare classes."
        )


def _taken(values: Any, index: Indices) -> Any:
    if hasattr(values, "columns"):
        return values.take(index) if hasattr(values, "take") else values[index]
    return values.tocsr()[index] if issparse(values) else np.asarray(values)[index]


def _only(block: Block, index: Indices) -> MemorySource:
    return MemorySource(block.reweighted(np.bincount(index, minlength=block.n_rows)))
