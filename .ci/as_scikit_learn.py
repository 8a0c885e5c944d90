"""A pytest plugin that runs scikit-learn's own tests of logistic regression on logitkit's classes.

    PYTHONPATH=.ci pytest -c /dev/null -p as_scikit_learn --pyargs sklearn.linear_model.tests.test_logistic

The cases below must fail, and all others must pass.
"""

from fnmatch import fnmatchcase

import pytest
from sklearn import linear_model

import logitkit

linear_model.LogisticRegression = logitkit.LogisticRegression
linear_model.LogisticRegressionCV = logitkit.LogisticRegressionCV

# Each deliberate difference, and the cases that meet it. In a pattern "?" stands for a square bracket.
DIFFERENCES = {
    "Every solver name reaches the same optimum, with any penalty, classes, matrix or callback.": [
        "check_solver_option*",
        "large_sparse_matrix*-liblinear?",
        "large_sparse_matrix*-sag*",
        "liblinear_dual_random_state*",
        "liblinear_multiclass_raises*",
        "liblinear_with_large_values",
        "logistic_regression_callback_support_warning",
        "newton_cholesky_fallback_to_lbfgs",
    ],
    "Coefficients are float64 for any X, since float32 cannot hold the optimum.": [
        "dtype_match*-lbfgs?",
        "dtype_match*-newton*",
        "dtype_match*-sag*",
    ],
    "The warning has the same class, in words that name logitkit's solver or the remedy.": [
        "max_iter?*",
        "l1_ratio_non_elasticnet",
        "lr_penalty_l1ratio_incompatible?l2*",
        "penalty_none*",
    ],
    "Nothing is deprecated, so that code for any version of scikit-learn runs without a warning.": [
        "l1_ratio_None_deprecated",
        "logisticregression_warns_with_n_jobs",
        "logisticregressioncv_warns_with_use_legacy_attributes",
        "lr_penalty_l1ratio_incompatible?l1*",
        "lr_scoring_warns",
        "penalty_deprecated*",
    ],
    "The case calls scikit-learn's private code.": [
        "get_default_scorer",
        "logistic_cv_multinomial_score*",
        "logreg_predict_proba_multinomial*",
    ],
}


def pytest_collection_modifyitems(items):
    for reason, patterns in DIFFERENCES.items():
        for pattern in patterns:
            for item in items:
                if fnmatchcase(item.name, f"test_{pattern}"):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
