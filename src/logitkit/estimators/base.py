"""What the estimators share: the fitted attributes, and everything that is computed from them."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec.structs import replace
from scipy.sparse import csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from logitkit.engine.arrays import Array, Floats, namespace, to_device, to_host
from logitkit.engine.devices import is_device_array, working_on
from logitkit.engine.losses import Loss, OneVsRest
from logitkit.engine.solvers.result import Solution
from logitkit.errors import DataError
from logitkit.estimators.features import Features, require_aligned
from logitkit.estimators.rows import Rows
from logitkit.estimators.scoring import accuracy_on_device, apply
from logitkit.findings import Finding
from logitkit.model.predictor import Kind, Method, Roles, loss_of
from logitkit.streams import is_dask

if TYPE_CHECKING:
    from logitkit.api import Model


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """A subclass's `fit` reads its rows with `read_rows`, solves, and hands the result to `_keep`.

    Predictions come from `coef_` and `intercept_` as they stand, so that these may be edited or set by hand.
    """

    classes_: np.ndarray
    coef_: Any
    intercept_: Any

    _kind: Kind = "multinomial"  # with more than two classes
    _features: Features | None = None
    _record: tuple[Floats | None, dict[str, Any]] = (None, {})  # what only `model_` needs
    _ranks: np.ndarray | None = None  # each class's code in the loss, if not its place in `classes_`

    def decision_function(self, X: Any) -> Array:
        """The logit of the second class or, with more than two classes, an (n, n_classes) array of scores."""
        return self._apply(X, "decision_function")

    def predict_proba(self, X: Any) -> Array:
        """(n, n_classes) probabilities, in the order of `classes_`."""
        return self._apply(X, "predict_proba")

    def predict_log_proba(self, X: Any) -> Array:
        """Their logarithms, exact even where a probability is too small for a float."""
        return self._apply(X, "predict_log_proba")

    def predict(self, X: Any) -> Array:
        """Each row's most probable class."""
        codes = self._apply(X, "predict")
        if is_dask(codes):  # each partition has been given its classes
            return codes
        classes = self._coded_classes()
        if isinstance(codes, np.ndarray) or classes.dtype.kind not in "biuf":
            return classes.take(to_host(codes).astype(np.intp, copy=False))
        with working_on(codes):
            return namespace(codes).take(to_device(classes, codes), codes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose class is predicted rightly."""
        if is_dask(X):
            from logitkit.estimators.lazy_rows import score_lazily

            return score_lazily(self, X, y, sample_weight)
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if is_device_array(predicted):
            return accuracy_on_device(predicted, y, sample_weight)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which is smaller when an L1 penalty has zeroed most of it."""
        self.coef_ = csr_matrix(self._coefficients()[1])
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        self.coef_ = self._coefficients()[1]
        return self

    @cached_property
    def model_(self) -> "Model":
        """The fitted model, to save, export, evaluate or plot."""
        from logitkit.api import Model

        intercepts, slopes = self._coefficients()
        features = self._features or Features(slopes.shape[1])
        classes = self._coded_classes()
        means, fields = self._record
        return Model(
            kind=self._kind_with(len(classes)),
            classes=[each if isinstance(each, int | float) else str(each) for each in classes.tolist()],
            encoding=features.as_encoding(means),
            intercepts=self._loss(len(classes)).intercept_sign * intercepts,
            slopes=slopes.copy(),
            why_no_covariance="An estimator computes no standard errors; logitkit.fit does.",
            **fields,
        )

    def _kind_with(self, n_classes: int) -> Kind:
        return "binary" if n_classes == 2 and self._kind != "ordinal" else self._kind

    def _loss(self, n_classes: int) -> Loss:
        return loss_of(self._kind_with(n_classes), n_classes, reference=False)

    def _coded_classes(self) -> np.ndarray:
        """The classes in the order of the loss, which for an ordinal model is from low to high."""
        classes = np.asarray(self.classes_)
        return classes if self._ranks is None else classes[self._ranks.argsort()]

    def _keep(self, rows: Rows, solution: Solution, method: Method, findings: Sequence[Finding] = ()) -> None:
        """Set the fitted attributes from a solution on `rows`. `_kind` must be set already."""
        features, loss = rows.features, solution.objective.loss
        self._record = (
            None if features.encoding else rows.means(),
            _described(rows, solution, method, findings),
        )
        self._features, self.n_features_in_ = features, features.width
        self.__dict__.pop("model_", None)
        self.__dict__.pop("feature_names_in_", None)
        if features.names:
            self.feature_names_in_ = np.array(features.names, dtype=object)
        ranks = rows.classes.argsort()
        self.classes_ = rows.classes[ranks]
        self._ranks = None if ranks.tolist() == list(range(len(ranks))) else ranks
        self.coef_, self.intercept_ = solution.slopes.copy(), loss.intercept_sign * solution.intercepts
        self.n_iter_ = np.array([solution.iterations], np.int32)
        if rows.on_device and get_config()["array_api_dispatch"]:  # scikit-learn then expects them there
            for name in ("coef_", "intercept_", "n_iter_"):
                setattr(self, name, to_device(getattr(self, name), rows.source.preview.target))

    def _coefficients(self) -> tuple[Floats, Floats]:
        """`intercept_` and `coef_` as NumPy arrays."""
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")
        if type(self.coef_) is type(self.intercept_) is np.ndarray:
            return self.intercept_, self.coef_
        slopes: Any
        intercepts, slopes = (to_host(a) if is_device_array(a) else a for a in (self.intercept_, self.coef_))
        return np.atleast_1d(intercepts), slopes.toarray() if issparse(slopes) else np.asarray(slopes)

    def _apply(self, X: Any, method: str) -> Array:
        intercepts, slopes = self._coefficients()
        if type(X) is not np.ndarray and is_dask(X):
            from logitkit.estimators.lazy_rows import apply_lazily

            return apply_lazily(self, method, X)
        loss, owner = self._loss(len(self.classes_)), type(self).__name__
        design = (self._features or Features(slopes.shape[1])).design(X, owner)
        if slopes is not self.coef_ and is_device_array(self.coef_) and design.on_host:
            raise DataError(f"{owner}.{method}() must use the same namespace as fit. Move X to that device.")
        return apply(method, design, loss, loss.intercept_sign * intercepts, slopes, self._ranks)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _described(rows: Rows, solution: Solution, method: Method, findings: Sequence[Finding]) -> dict[str, Any]:
    """The fields of a `Model` that say how it was fitted."""
    objective, loglik = solution.objective, solution.loglik
    # The training rows are recognised later by their plain log loss, where that is the fit's own.
    plain = objective.source.preview.weights is None and not isinstance(objective.loss, OneVsRest)
    return {
        "method": replace(method, class_weights=rows.class_factors),
        "roles": Roles(rows.target),
        "findings": list(findings),
        "known_losses": [-loglik] if plain else [],
        "statistics": {
            "n_rows": rows.source.n_rows,
            "loglik": loglik,
            "converged": solution.converged and all(finding.code != "separation" for finding in findings),
            "iterations": solution.iterations,
        },
    }
