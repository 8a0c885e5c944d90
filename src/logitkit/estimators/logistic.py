"""Binary, multinomial and one-vs-rest logistic regression."""

from typing import Any

from logitkit.estimators.dataset import Dataset
from logitkit.estimators.fixed_penalty import FixedPenaltyClassifier
from logitkit.estimators.parameters import kind_of


class LogisticRegression(FixedPenaltyClassifier):
    """scikit-learn's `LogisticRegression`, solved to its optimum whatever the units of the columns.

    Minimises `C * (weighted sum of log losses) + l1_ratio * |coef|_1 + (1 - l1_ratio) / 2 * |coef|_2**2`.
    X may be dense, sparse, a frame with categorical or text columns, a Dask collection or a GPU array.

    Parameters
    ----------
    penalty : "l2", "l1", "elasticnet" or None. By default `C` and `l1_ratio` say it all.
    C : the inverse of the penalty's strength; `np.inf` for none.
    l1_ratio : 0 for ridge, 1 for lasso, or a mixture.
    multi_class : "auto" and "multinomial" fit a softmax; "ovr" fits each class against the rest.
    fit_intercept : whether there is an intercept. It is never penalised.
    class_weight : "balanced", or a dict from class to weight.
    solver : "auto" and all of scikit-learn's names take the best route to the optimum, with any penalty.
        "gd" and "sgd" are gradient descent and stochastic gradient descent.
    tol : can tighten the default relative gap of 1e-7. For "gd" and "sgd", the relative change at which the
        loss has stopped changing; 0 runs every epoch.
    max_iter : a value below 100 limits the iterations. For "gd" and "sgd", the epochs: 1,000 by default.
    learning_rate : makes "gd" and "sgd" the textbook update on the raw columns; else they tune it.
    batch_size : the rows in a step of "sgd": 1 by default.
    shuffle, random_state : whether "sgd" visits the rows in a new order each epoch, and its seed.
    warm_start : start from the last fit's coefficients.
    verbose : print how the fit ended.
    dual, intercept_scaling, n_jobs : accepted for scikit-learn's sake. None of them changes the optimum.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_ : as in scikit-learn.
    coef_names_ : the name of each column of `coef_`, such as "age" or "race[white]".
    importances_ : one figure for each column of X, for `SelectFromModel` on a frame with levels.
    model_ : the `logitkit.Model`, to save, export or plot.
    history_ : the loss and more after each epoch of gradient training.

    >>> X = pd.read_csv("examples/data/birthwt.csv")
    >>> y = X.pop("low")
    >>> model = lk.LogisticRegression().fit(X[["age", "race"]], y)
    >>> model.coef_names_.tolist()
    ['age', 'race[black]', 'race[other]', 'race[white]']
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        multi_class: str = "auto",
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        dual: bool = False,
        intercept_scaling: float = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty, self.C, self.l1_ratio = penalty, C, l1_ratio
        self.multi_class, self.fit_intercept, self.class_weight = multi_class, fit_intercept, class_weight
        self.solver, self.tol, self.max_iter = solver, tol, max_iter
        self.learning_rate, self.batch_size = learning_rate, batch_size
        self.shuffle, self.random_state = shuffle, random_state
        self.warm_start, self.verbose = warm_start, verbose
        self.dual, self.intercept_scaling, self.n_jobs = dual, intercept_scaling, n_jobs

    def _arranged(self, rows: Dataset) -> Dataset:
        self._kind = kind_of(self.multi_class)
        return rows
