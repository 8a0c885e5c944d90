"""What the estimators share: the fitted attributes, and everything that is computed from them."""

import sys
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from logitkit.data.encoding import Encoding
from logitkit.engine.arrays import Array, Floats, namespace, to_device, to_host
from logitkit.engine.designs import Design
from logitkit.engine.devices import is_device_array, working_on
from logitkit.engine.sources import MemorySource
from logitkit.errors import DataError
from logitkit.estimators.dataset import Dataset, column_means
from logitkit.estimators.features import Features, as_numpy, require_aligned
from logitkit.estimators.parameters import ConvergenceWarning
from logitkit.estimators.scoring import accuracy_on_device, apply
from logitkit.estimators.targets import read_target
from logitkit.families import Family, family_of
from logitkit.findings import REMARKS, FindingWarning, warn
from logitkit.fitting.estimate import estimate
from logitkit.fitting.problem import Problem
from logitkit.fitting.result import Estimate
from logitkit.model.predictor import Roles
from logitkit.streams import is_dask

if TYPE_CHECKING:
    from logitkit.api import Model


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """A subclass's `fit` reads its rows with `read_dataset`, and hands their problem to `_estimate`.

    Predictions come from `coef_` and `intercept_` as they stand, so that these may be edited or set by hand.
    """

    classes_: np.ndarray
    n_iter_: Any
    class_weight: Any
    fit_intercept = True

    _kind = "multinomial"  # with more than two classes
    _features: Features | None = None
    _fields: Mapping[str, Any] = {}  # those of `model_` that only the fit knows
    _ranks: np.ndarray | None = None  # each class's code in the loss, if not its place in `classes_`

    def decision_function(self, X: Any) -> Array:
        """The logit of the second class or, with more than two classes, an (n, n_classes) array of scores.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.decision_function([[0], [3]]).round(2)
        array([-1.44,  1.44])
        """
        return self._apply(X, "decision_function")

    def predict_proba(self, X: Any) -> Array:
        """(n, n_classes) probabilities, in the order of `classes_`.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict_proba([[3]]).round(2)
        array([[0.19, 0.81]])
        """
        return self._apply(X, "predict_proba")

    def predict_log_proba(self, X: Any) -> Array:
        """Their logarithms, exact even where a probability is too small for a float.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict_log_proba([[1000]])[:, 0].round()
        array([-957.])
        """
        return self._apply(X, "predict_log_proba")

    def predict(self, X: Any) -> Array:
        """Each row's most probable class.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        codes = self._apply(X, "predict")
        if is_dask(codes):  # each partition has been given its classes
            return codes
        classes = self._coded_classes()
        if isinstance(codes, np.ndarray) or classes.dtype.kind not in "biuf":
            return classes.take(to_host(codes).astype(np.intp, copy=False))
        with working_on(codes):
            return namespace(codes).take(to_device(classes, codes), codes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose class is predicted rightly.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.score([[0], [3]], ["no", "no"])
        0.5
        """
        if is_dask(X):
            from logitkit.estimators.lazy import score_lazily

            return score_lazily(self, X, y, sample_weight)
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = as_numpy(self.predict(X), "X")
        if is_device_array(predicted):
            return accuracy_on_device(predicted, y, sample_weight)
        if is_device_array(y):
            classes, codes, _ = read_target(y)
            y = classes[to_host(codes)]
        return accuracy_score(y, predicted, sample_weight=as_numpy(sample_weight, "sample_weight"))

    def to_sklearn(self) -> Any:
        """scikit-learn's own fitted estimator with the same predictions, which needs no logitkit.

        It is a `LogisticRegression`, or for `multi_class="ovr"` a `OneVsRestClassifier` of them. Where X had
        levels, it is the last step of a pipeline that encodes them.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.to_sklearn().predict_proba([[3]]).round(2)
        array([[0.19, 0.81]])
        """
        from logitkit.estimators.conversion import to_sklearn

        return to_sklearn(self)

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which is smaller when an L1 penalty has zeroed most of it.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.sparsify().coef_.nnz
        1
        """
        self.coef_ = csr_matrix(self._coefficients()[1])
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again.

        >>> model = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.sparsify().densify().coef_.round(2)
        array([[0.96]])
        """
        self.coef_ = self._coefficients()[1]
        return self

    @property
    def coef_(self) -> Any:
        """The slopes: one row, or a row for each class. `coef_names_` names the columns."""
        # scikit-learn's selectors take these columns for those of X, and have no way to be told otherwise.
        features = self._features
        if (
            features
            and features.encoding
            and sys._getframe(1).f_globals.get("__name__", "").startswith("sklearn.feature_selection")
            and any(len(columns) != 1 for columns in features.columns_by_feature())
        ):
            raise DataError(
                "A feature selector expects a coefficient for each column of X, but a column of categories "
                'has one for each level. Pass it importance_getter="importances_", or encode the categories '
                "first with OneHotEncoder."
            )
        return self._stored("coef_")

    @coef_.setter
    def coef_(self, value: Any) -> None:
        self.__dict__["coef_"] = value

    @property
    def intercept_(self) -> Any:
        """One for each row of `coef_`, or for each threshold."""
        return self._stored("intercept_")

    @intercept_.setter
    def intercept_(self, value: Any) -> None:
        self.__dict__["intercept_"] = value

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each column of `coef_`, such as "age", "race[white]" or, for an array, "x0"."""
        return np.array(self._known_features().design_names(), dtype=object)

    @property
    def importances_(self) -> Floats:
        """For each column of X, its absolute coefficients added over the classes: the largest, of levels."""
        features, sizes = self._known_features(), np.abs(self._coefficients()[1]).sum(axis=0)
        if features.encoding is None:
            return sizes
        return np.array([sizes[columns].max(initial=0.0) for columns in features.columns_by_feature()])

    @cached_property
    def model_(self) -> "Model":
        """The fitted model, to save, export, evaluate or plot."""
        from logitkit.api import Model

        intercepts, slopes = self._coefficients()
        classes = self._coded_classes()
        return Model(
            kind=self._family(len(classes)).kind,
            classes=[each if isinstance(each, int | float) else str(each) for each in classes.tolist()],
            encoding=self._encoding(),
            intercepts=self._family(len(classes)).loss.intercept_sign * intercepts,
            slopes=slopes.copy(),
            why_no_covariance="An estimator computes no standard errors; logitkit.fit does.",
            **self._fields,
        )

    def _sklearn_parameters(self) -> dict[str, Any]:
        """Those with which scikit-learn's `LogisticRegression` would minimise the same objective."""
        C, ratio = self._penalty_used()
        mixture = {"l1_ratio": ratio, "solver": "saga"} if ratio else {}
        return {"C": C, "fit_intercept": self.fit_intercept, "class_weight": self.class_weight, **mixture}

    def _penalty_used(self) -> tuple[float, float]:
        """`C` and `l1_ratio`."""
        raise NotImplementedError

    def _family(self, n_classes: int) -> Family:
        return _family_of(self._kind, n_classes)

    def _encoding(self) -> Encoding:
        return self._known_features().as_encoding()

    def _known_features(self) -> Features:
        """Those of the fit, or of coefficients that were set by hand."""
        return self._features or Features(self._coefficients()[1].shape[1])

    def _coded_classes(self) -> np.ndarray:
        """The classes in the order of the loss, which for an ordinal model is from low to high."""
        classes = np.asarray(self.classes_)
        return classes if self._ranks is None else classes[self._ranks.argsort()]

    def _estimate(self, rows: Dataset, problem: Problem) -> Estimate:
        """Fit, set the fitted attributes, and warn of what was found. `_kind` must be set already."""
        result = estimate(problem)
        self._adopt(rows, _described(result))
        self.n_iter_ = np.array([result.solution.iterations], np.int32)
        self._take_coefficients(rows, problem, result)
        for finding in result.findings:
            if finding.code not in (*REMARKS, "penalty_from_sample"):
                no_optimum = finding.code in ("separation", "not_converged")
                warn(finding.message, ConvergenceWarning if no_optimum else FindingWarning)
        return result

    def _take_coefficients(self, rows: Dataset, problem: Problem, result: Estimate) -> None:
        self.coef_, self.intercept_ = (
            result.all_slopes(),
            problem.family.loss.intercept_sign * result.intercepts,
        )
        if rows.features.encoding is None:
            self._features = rows.features._replace(means=column_means(problem.source, len(rows.classes)))
        if rows.array is not None and get_config()["array_api_dispatch"]:  # scikit-learn expects them there
            for name in ("coef_", "intercept_", "n_iter_"):
                setattr(self, name, to_device(getattr(self, name), rows.array))

    def _adopt(self, rows: Dataset, fields: dict[str, Any]) -> None:
        """Set every fitted attribute but the coefficients."""
        features, ranks = rows.features, rows.classes.argsort()
        self._features, self.n_features_in_, self._fields = features, features.width, fields
        self.__dict__.pop("model_", None)
        self.__dict__.pop("feature_names_in_", None)
        if features.names:
            self.feature_names_in_ = np.array(features.names, dtype=object)
        self.classes_ = rows.classes[ranks]
        self._ranks = None if ranks.tolist() == list(range(len(ranks))) else ranks

    def _stored(self, name: str) -> Any:
        if name not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")
        return self.__dict__[name]

    def _coefficients(self) -> tuple[Floats, Floats]:
        """`intercept_` and `coef_` as NumPy arrays."""
        slopes, intercepts = self._stored("coef_"), self._stored("intercept_")
        if type(slopes) is type(intercepts) is np.ndarray:
            return intercepts, slopes
        slopes = slopes.toarray() if issparse(slopes) else slopes
        intercepts, slopes = (to_host(a) if is_device_array(a) else a for a in (intercepts, slopes))
        return np.atleast_1d(intercepts), np.asarray(slopes)

    def _coefficients_for(self, X: Any) -> tuple[Design, Floats, Floats]:
        """The design of X, and the intercepts and slopes for it."""
        intercepts, slopes = self._coefficients()
        return self._known_features().design(X, type(self).__name__), intercepts, slopes

    def _apply(self, X: Any, method: str) -> Array:
        foreign = type(X) is not np.ndarray and is_device_array(X)
        if type(X) is not np.ndarray and is_dask(X):
            from logitkit.estimators.lazy import apply_lazily

            self._coefficients()
            return apply_lazily(self, method, X)
        if not foreign and is_device_array(self.__dict__.get("coef_")):
            raise DataError(
                f"{type(self).__name__}.{method}() must use the same namespace as fit. Move X to that device."
            )
        design, intercepts, slopes = self._coefficients_for(as_numpy(X, "X") if foreign else X)
        loss = self._family(len(self.classes_)).loss
        result = apply(method, design, loss, loss.intercept_sign * intercepts, slopes, self._ranks)
        if foreign and design.on_host and get_config()["array_api_dispatch"]:
            return to_device(result, X)
        return result

    def __sklearn_is_fitted__(self) -> bool:
        return self._features is not None or hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@lru_cache(maxsize=64)  # making a family and its loss is a good part of scoring one row
def _family_of(kind: str, n_classes: int) -> Family:
    family = family_of(kind, n_classes, reference=False)
    return family_of("binary", 2) if n_classes == 2 and family.by_class else family


def _described(result: Estimate) -> dict[str, Any]:
    """The fields of a `Model` that say how it was fitted."""
    solution, findings, source = result.solution, result.findings, result.source
    loglik = solution.loglik
    weights = (source.block if isinstance(source, MemorySource) else source.preview).weights
    # The training rows are recognised later by their plain log loss, where that is the fit's own.
    plain = weights is None and not result.family.loss.independent
    return {
        "method": result.describe(),
        "roles": Roles(result.problem.target),
        "findings": findings,
        "known_losses": [-loglik] if plain else [],
        "statistics": {
            "n_rows": result.source.n_rows,
            "loglik": loglik,
            "converged": solution.converged and all(finding.code != "separation" for finding in findings),
            "iterations": solution.iterations,
        },
    }
