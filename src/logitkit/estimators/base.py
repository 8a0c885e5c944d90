"""What the estimators share: the fitted attributes, and everything that is computed from them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from logitkit.engine.arrays import Array, Floats, namespace, to_device, to_host
from logitkit.engine.devices import is_device_array, working_on
from logitkit.errors import DataError
from logitkit.estimators.dataset import Dataset
from logitkit.estimators.features import Features, require_aligned
from logitkit.estimators.parameters import ConvergenceWarning
from logitkit.estimators.scoring import accuracy_on_device, apply
from logitkit.families import Family, OneVsRest, family_of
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
    coef_: Any
    intercept_: Any
    n_iter_: Any

    _kind = "multinomial"  # with more than two classes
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
            from logitkit.estimators.lazy import score_lazily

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
            kind=self._family(len(classes)).kind,
            classes=[each if isinstance(each, int | float) else str(each) for each in classes.tolist()],
            encoding=features.as_encoding(means),
            intercepts=self._family(len(classes)).loss.intercept_sign * intercepts,
            slopes=slopes.copy(),
            why_no_covariance="An estimator computes no standard errors; logitkit.fit does.",
            **fields,
        )

    def _family(self, n_classes: int) -> Family:
        family = family_of(self._kind, n_classes, reference=False)
        return family_of("binary", 2) if n_classes == 2 and family.by_class else family

    def _coded_classes(self) -> np.ndarray:
        """The classes in the order of the loss, which for an ordinal model is from low to high."""
        classes = np.asarray(self.classes_)
        return classes if self._ranks is None else classes[self._ranks.argsort()]

    def _estimate(self, rows: Dataset, problem: Problem) -> Estimate:
        """Fit, set the fitted attributes, and warn of what was found. `_kind` must be set already."""
        result = estimate(problem)
        features, loss = rows.features, problem.family.loss
        means = None if features.encoding else rows._replace(source=problem.source).means()
        self._record = means, _described(result)
        self._features, self.n_features_in_ = features, features.width
        self.__dict__.pop("model_", None)
        self.__dict__.pop("feature_names_in_", None)
        if features.names:
            self.feature_names_in_ = np.array(features.names, dtype=object)
        ranks = rows.classes.argsort()
        self.classes_ = rows.classes[ranks]
        self._ranks = None if ranks.tolist() == list(range(len(ranks))) else ranks
        self.coef_, self.intercept_ = result.all_slopes(), loss.intercept_sign * result.intercepts
        self.n_iter_ = np.array([result.solution.iterations], np.int32)
        if rows.on_device and get_config()["array_api_dispatch"]:  # scikit-learn then expects them there
            for name in ("coef_", "intercept_", "n_iter_"):
                setattr(self, name, to_device(getattr(self, name), rows.source.preview.target))
        for finding in result.findings:
            if finding.code not in (*REMARKS, "penalty_from_sample"):
                no_optimum = finding.code in ("separation", "not_converged")
                warn(finding.message, ConvergenceWarning if no_optimum else FindingWarning)
        return result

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
            from logitkit.estimators.lazy import apply_lazily

            return apply_lazily(self, method, X)
        loss, owner = self._family(len(self.classes_)).loss, type(self).__name__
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


def _described(result: Estimate) -> dict[str, Any]:
    """The fields of a `Model` that say how it was fitted."""
    solution, findings = result.solution, result.findings
    # The training rows are recognised later by their plain log loss, where that is the fit's own.
    plain = result.source.preview.weights is None and not isinstance(result.family, OneVsRest)
    return {
        "method": result.describe(),
        "roles": Roles(result.problem.target),
        "findings": findings,
        "known_losses": [-solution.loglik] if plain else [],
        "statistics": {
            "n_rows": result.source.n_rows,
            "loglik": solution.loglik,
            "converged": solution.converged and all(finding.code != "separation" for finding in findings),
            "iterations": solution.iterations,
        },
    }
