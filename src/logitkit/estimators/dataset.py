"""The arguments of `fit`, checked and turned into a source for the engine."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.engine.arrays import Array, Floats, Indices, row_sums, to_device, to_host
from logitkit.engine.designs import Dense
from logitkit.engine.devices import is_device_array
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError
from logitkit.estimators.features import Features, as_numpy, learn_features, require_aligned
from logitkit.estimators.targets import class_factors, positions, read_target, read_weights
from logitkit.families import Family
from logitkit.fitting.class_weights import by_class, with_class_factors
from logitkit.fitting.problem import Problem
from logitkit.streams import is_dask

# With more rows than this, a pass for the exact column means would be a good part of a fit's time.
_TALL = 2**17


class Dataset(NamedTuple):
    source: Source
    features: Features
    classes: np.ndarray  # in the order of the source's class codes
    order: Sequence[Any] | None = None  # the levels of y from low to high, if it declares them
    target: str = "y"  # its name, by which `model_` finds it in new data
    array: Any = None  # X, if it is a tensor or the like

    def recoded(self, classes: np.ndarray, name: str) -> "Dataset":
        """The same rows with codes that refer to other `classes`, which the user knows as `name`."""
        if np.array_equal(classes, self.classes):
            return self._replace(classes=classes)
        codes = positions(self.classes, classes, name)
        return self._replace(source=self.source.transformed(partial(_recoded, codes)), classes=classes)

    def problem(self, family: Family, class_weight: Any = None, **settings: Any) -> Problem:
        """The problem of fitting these rows."""
        problem = Problem(
            observed=self.source,
            family=family,
            terms=self.features.as_encoding,
            target=self.target,
            classes=self.classes.tolist(),
            **settings,
        )
        return problem.weighted(class_factors(class_weight, self.classes))

    def require_two_classes(self, class_weight: Any = None) -> None:
        if len(self.classes) < 2:
            raise DataError(
                f"y has only one class, {self.classes.tolist()[0]!r}. A classifier needs two or more."
            )
        if len(present := self._present(class_weight).nonzero()[0]) < 2:
            require_weight(len(present))
            raise DataError(
                f"Only one class, {self.classes[present].tolist()[0]!r}, has rows with a positive weight. "
                "A classifier needs two or more."
            )

    def _present(self, class_weight: Any) -> np.ndarray:
        present, factors = (
            self.source.class_weights(len(self.classes)) > 0,
            class_factors(class_weight, self.classes),
        )
        return present & (factors > 0) if isinstance(factors, np.ndarray) else present

    def without_weightless_classes(self, class_weight: Any = None) -> "Dataset":
        if (present := self._present(class_weight)).all():
            return self
        codes = np.maximum(present.cumsum() - 1, 0)  # a row of no weight may have any code
        source = with_class_factors(self.source, 1.0 * present).transformed(partial(_recoded, codes))
        return self._replace(source=source, classes=self.classes[present])

    def validation(self, X: Any, y: Any) -> Source | None:
        """Any rows that are held out, coded like these."""
        if (X is None) != (y is None):
            raise DataError("X_val and y_val go together. Pass both, or neither.")
        if X is None:
            return None
        return (
            read_dataset(X, y, None, False, self.features)
            .recoded(self.classes, "the training classes")
            .source
        )


def column_means(source: Source, n_classes: int) -> Floats:
    """The weighted mean of each design column; for tall dense rows, that of a sample."""
    if source.n_rows > _TALL and isinstance(source.layout, Dense):
        source = MemorySource(source.sample(_TALL // 8, n_classes))
    totals, weight = source.sum(_column_totals)
    return totals[0] / weight


def read_dataset(
    X: Any, y: Any, sample_weight: Any, penalized: bool, like: Features | None = None
) -> Dataset:
    """Read training rows, whose columns are learnt unless they are to be `like` earlier ones."""
    name = None if is_dask(y) else getattr(y, "name", None)  # a Dask array's name is a hash
    target = name if name and isinstance(name, str) else "y"
    if is_dask(X):
        from logitkit.estimators.lazy import read_lazily

        return Dataset(*read_lazily(X, y, sample_weight, penalized, like), target)
    require_aligned(X=X, y=y, sample_weight=sample_weight)
    array, X = X if is_device_array(X) else None, as_numpy(X, "X")
    features, design = (like, like.design(X)) if like else learn_features(X, penalized)
    classes, codes, order = read_target(y)
    if codes.shape[0] != (n_rows := design.shape[0]):
        raise DataError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows but y has "
            f"{codes.shape[0]}. Give each row of X one class."
        )
    weights = None if sample_weight is None else moved_to(X, read_weights(sample_weight, n_rows))
    return Dataset(
        MemorySource(Block(design, moved_to(X, codes), weights)), features, classes, order, target, array
    )


def moved_to(X: Any, values: Array) -> Array:
    """Labels and weights follow X to its device, as they do in scikit-learn."""
    if not is_device_array(X):
        return to_host(values)
    if type(values) is type(X) and values.device == X.device:
        return values
    values = to_host(values)
    return to_device(values.astype(np.float64 if values.dtype.kind == "f" else np.int64), X)


def require_weight(total: float) -> float:
    if not total:
        raise DataError("All weights are zero, so no row counts. Give some rows a positive weight.")
    return total


def _recoded(codes: Indices, block: Block) -> Block:
    return block._replace(target=by_class(codes, block))


def _column_totals(block: Block) -> tuple[Floats, float]:
    weights = block.row_weights()[None, :]
    return block.design.multiply_transposed(weights), row_sums(weights)[0]
