"""From `X` in any form to a design, without copying or scanning it."""

from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from logitkit.data.encoding import Encoding
from logitkit.data.messages import listing
from logitkit.data.prepare import prepare_predictors
from logitkit.data.reading import read_table
from logitkit.data.table import Table, column_names
from logitkit.data.table.cells import number_label
from logitkit.data.table.columns import to_labels
from logitkit.engine.arrays import Floats
from logitkit.engine.designs import Dense, Design, Sparse, stack
from logitkit.engine.devices import device_array, is_device_array
from logitkit.errors import DataError
from logitkit.findings import warn

Spellings = dict[str, set[Any]]


class Features(NamedTuple):
    """The columns of a training X, by which later rows are read."""

    width: int
    names: list[str] | None = None  # a frame's, if they are all text
    encoding: Encoding | None = None  # only where some column is not a number
    table_names: list[str] | None = None  # what the encoding calls the columns
    spellings: Spellings | None = None  # the values of those columns as X has them, spaces and all
    means: Floats | None = None  # of the columns, where there is no encoding to hold them

    def design_names(self) -> list[str]:
        """A name for each coefficient."""
        return self.encoding.names if self.encoding else self.names or [f"x{i}" for i in range(self.width)]

    def as_encoding(self) -> Encoding:
        means = np.zeros(self.width) if self.means is None else self.means
        return self.encoding or Encoding.for_matrix(self.names and column_names(self.names), means)

    def columns_by_feature(self) -> list[np.ndarray]:
        """For each column of X, the positions of its coefficients."""
        assert self.encoding is not None and self.table_names is not None
        return [self.encoding.columns_of(name) for name in self.table_names]

    def design(self, X: Any, owner: str = "logitkit") -> Design:
        """The design of new rows. A frame's columns are matched by name, if training had names."""
        if self.encoding is not None:
            return _encoded(self.encoding, X)
        names = frame_names(X) if (framed := is_frame(X)) else None
        if names and self.names and names != self.names:
            table = read_table(X)
            return stack([table.numbers(table.find(name)) for name in self.names])
        design = _numeric_frame(X) if framed else matrix_design(X)
        if design is None:
            table = read_table(X)
            design = stack([table.numbers(name) for name in table.names])
        if design.shape[1] != self.width:
            raise DataError(
                f"X has {design.shape[1]} features, but {owner} is expecting {self.width} features as input. "
                "Pass the columns that it was fitted on."
            )
        if self.names and not names:
            warn(
                f"X does not have valid feature names, but {owner} was fitted with feature names", UserWarning
            )
        elif names and not self.names:
            warn(f"X has feature names, but {owner} was fitted without feature names", UserWarning)
        return design


def learn_features(X: Any, penalized: bool) -> tuple[Features, Design]:
    """Under a penalty every level of a category gets a column; without one the first is the reference."""
    if not is_frame(X):
        matrix = matrix_design(X)
        return Features(matrix.shape[1]), matrix
    names = frame_names(X)
    if (design := _numeric_frame(X)) is not None:
        if names and len(set(names)) < len(names):
            column_names(names)  # refuses repeated ones
        return Features(design.shape[1], names), design
    table = read_table(X)
    if table.names and len(table) and all(_is_numeric(column) for column in table.columns.values()):
        return Features(len(table.names), names), stack(list(table.columns.values()))  # type: ignore[arg-type]
    encoding, design = prepare_predictors(table, penalized)
    return encoded_features(names, table.names, encoding, spellings_in(table)), design


def encoded_features(
    names: list[str] | None, table_names: list[str], encoding: Encoding, spellings: Spellings
) -> Features:
    """The features of a frame with levels. It warns of those that scikit-learn would take as numbers."""
    if numeric := [name for name, values in spellings.items() if all(map(_spells_number, values))]:
        warn(
            f"{listing(list(map(repr, numeric)))}: these numbers are stored as categories or text, so they "
            "are fitted as levels, where scikit-learn would fit one slope. coef_names_ names the columns "
            f"of coef_. For one slope pass X.astype({{{numeric[0]!r}: float}})."
        )
    return Features(len(table_names), names, encoding, table_names, spellings)


def spellings_in(table: Table) -> Spellings:
    """The distinct values, as X has them, of each column that is not numbers."""
    labels = {
        name: to_labels(each) for name, each in table.columns.items() if not isinstance(each, np.ndarray)
    }
    return {name: set(each.spellings or each.levels) for name, each in labels.items()}


def as_numpy(values: Any, name: str) -> Any:
    """NumPy's view of a tensor or other foreign array in main memory. Anything else is left as it is."""
    if not (is_device_array(values) and _is_on_cpu(values)):
        return values
    if hasattr(values, "detach"):  # PyTorch shows NumPy neither gradients nor bfloat16
        values = device_array(values, name)
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    return np.asarray(values)


def _is_on_cpu(array: Any) -> bool:
    return "cpu" in str(array.device).lower()


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def frame_names(X: Any) -> list[str] | None:
    names = X.columns.tolist() if hasattr(X, "iloc") else list(getattr(X, "column_names", None) or X.columns)
    return names if all(isinstance(name, str) for name in names) else None


def matrix_design(X: Any) -> Design:
    """The design of anything without column names. The passes over it will find any NaN or infinity."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd" and X.size:
        return Dense(X)
    if issparse(X) and X.ndim == 2 and X.dtype.char in "fd" and 0 not in X.shape:
        return Sparse(X)
    if is_device_array(X):
        if X.ndim != 2 or 0 in X.shape:
            raise DataError(
                f"X has the shape {tuple(X.shape)}. Give it a row for each sample, and some columns."
            )
        return Dense(device_array(X, "X"))
    if np.ma.is_masked(X):
        raise DataError("X has masked values. Drop or impute them, or use logitkit.fit, which can do either.")
    try:
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    except ValueError as error:
        fix = (
            ". Text columns need a frame, such as pd.DataFrame(X)." if "convert string" in str(error) else ""
        )
        raise DataError(f"{error}{fix}") from None
    if issparse(X):
        return Sparse(X)
    return Dense(X if X.dtype.kind in "biu" or X.dtype.char in "fd" else X.astype(np.float64))


def require_aligned(**arguments: Any) -> None:
    """Rows pair by position, unless pandas indexes have the same labels in another order."""
    indexes = [(name, value.index) for name, value in arguments.items() if hasattr(value, "iloc")]
    for (first, one), (second, other) in combinations(indexes, 2):
        if len(one) != len(other) or one.nlevels != other.nlevels or one.equals(other):
            continue
        if one.isin(other).all() and other.isin(one).all():
            raise DataError(
                f"The pandas indexes of {first} and {second} disagree: they have the same labels in another "
                f"order. Pair the rows by label with {second}.loc[{first}.index], or by position with "
                f"{second}.to_numpy()."
            )


def _spells_number(value: Any) -> bool:
    return number_label(value.strip()) is not None if isinstance(value, str) else isinstance(value, Real)


def _is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"


def _numeric_frame(X: Any) -> Design | None:
    """A pandas frame of plain numbers as one matrix, which is far quicker than taking it column by column."""
    if not hasattr(X, "iloc"):
        return None
    types = set(X.dtypes.tolist())
    if not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types):
        return None
    # pandas copies the columns unless it holds them as one matrix, of which each call gives a view.
    if X.size > 2**22 and not np.may_share_memory(X.iloc[:1].to_numpy(), X.iloc[:1].to_numpy()):
        return None
    return matrix_design(X.to_numpy(np.float64 if len(types) > 1 else None))


def _encoded(encoding: Encoding, X: Any) -> Design:
    if not is_frame(X):
        raise DataError("This model has categorical or text columns, so X must be a frame with their names.")
    encoded = encoding.encode(read_table(X))
    for cause, rows in encoded.faults.items():
        raise DataError(
            f"X has NaN: {cause}, first in row {rows[0]}. Impute it, or use model_.predict, which gives "
            "such a row no prediction."
        )
    if encoded.unseen:
        warn(encoded.gaps().message())
    return encoded.design
