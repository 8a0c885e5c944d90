"""A fitted estimator as scikit-learn's own objects, which hold nothing of logitkit's."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelBinarizer, OneHotEncoder

from logitkit.data.encoding.variables import Categorical
from logitkit.engine.arrays import Floats
from logitkit.errors import DataError
from logitkit.estimators.features import Features


def to_sklearn(estimator: Any) -> Any:
    intercepts, slopes = (np.array(each, np.float64) for each in estimator._coefficients())
    features, classes = estimator._known_features(), np.array(estimator.classes_)
    family = estimator._family(len(classes))
    if family.ordered and len(classes) > 2:
        raise DataError(
            "scikit-learn has no model of ordered classes. To serve without logitkit, export this one with "
            "model_.to_onnx or model_.to_sql."
        )
    if estimator._ranks is not None:  # two classes, of which the first in the alphabet is the higher
        intercepts, slopes = -intercepts, -slopes
    encoder = None
    if features.encoding is not None:
        encoder, intercepts, slopes = _one_hot(features, intercepts, slopes)

    def fitted(classes: np.ndarray, rows: slice, **parameters: Any) -> LogisticRegression:
        model = LogisticRegression(**estimator._sklearn_parameters() | parameters)
        model.classes_, model.coef_, model.intercept_ = classes, slopes[rows], intercepts[rows]
        model.n_features_in_, model.n_iter_ = slopes.shape[1], np.zeros(1, np.int32)
        if features.names and encoder is None:
            model.feature_names_in_ = np.array(features.names, dtype=object)
        return model

    if family.loss.independent:
        parts = [fitted(np.arange(2), slice(k, k + 1), class_weight=None) for k in range(len(classes))]
        model = OneVsRestClassifier(LogisticRegression(**parts[0].get_params()))
        model.estimators_, model.classes_ = parts, classes
        model.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(classes)
        vars(model).update({name: value for name, value in vars(parts[0]).items() if name.endswith("_in_")})
    else:
        model = fitted(classes, slice(None))
    return model if encoder is None else Pipeline([("encoder", encoder), ("classifier", model)])


def _one_hot(features: Features, intercepts: Floats, slopes: Floats) -> tuple[Any, Floats, Floats]:
    """A fitted encoder, and the coefficients of its columns.

    It gives an unseen level zeros, which must mean the column's average effect. So every level gets a
    coefficient, less that average, and the intercept takes the average up.
    """
    encoding, spellings = features.encoding, features.spellings
    assert encoding is not None and spellings is not None and features.table_names is not None
    keys: list[Any] = features.names or list(range(features.width))
    length = max(map(len, spellings.values()), default=1)
    example = dict.fromkeys(keys, np.zeros(length))
    steps: list[tuple[str, Any, list[Any]]] = []
    parts = []
    for key, name, columns in zip(keys, features.table_names, features.columns_by_feature(), strict=True):
        variable, own = encoding.variable.get(name), slopes[:, columns]
        if isinstance(variable, Categorical):
            effects = np.pad(own, [(0, 0), (len(variable.levels) - len(columns), 0)])  # any reference level
            average = effects @ variable.frequencies
            seen = [value for value in spellings[name] if variable.code(value) >= 0]  # not a spare category
            if len({isinstance(value, str) for value in seen}) > 1:
                raise DataError(
                    f"scikit-learn cannot encode {name!r}, which mixes text and numbers. "
                    f"Fit on X.astype({{{key!r}: str}})."
                )
            values = sorted(seen)
            example[key] = pd.Series(values).take(np.arange(length) % len(values)).to_numpy()
            steps.append((f"levels{len(steps)}", OneHotEncoder(handle_unknown="ignore"), [key]))
            parts.append(effects[:, [variable.code(value) for value in values]] - average[:, None])
            intercepts = intercepts + average
        elif variable is not None:
            if variable.date:
                raise DataError(
                    f"scikit-learn cannot read the dates in {name!r}. Fit on a number of days instead."
                )
            if not steps or steps[-1][1] != "passthrough":
                steps.append((f"numbers{len(steps)}", "passthrough", []))
            steps[-1][2].append(key)
            parts.append(own)
    return (
        ColumnTransformer(steps, verbose_feature_names_out=False).fit(pd.DataFrame(example)),
        intercepts,
        np.hstack(parts),
    )
