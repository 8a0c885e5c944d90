"""From `X` in any form to a design, without copying or scanning it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from logitkit.data.encoding import Encoding
from logitkit.data.prepare import prepare_predictors
from logitkit.data.reading import read_table
from logitkit.data.table import column_names
from logitkit.engine.arrays import Floats
from logitkit.engine.designs import Dense, Design, Sparse, stack
from logitkit.engine.devices import device_array, is_device_array
from logitkit.errors import DataError
from logitkit.findings import warn


class Features(NamedTuple):
    """The columns of a training X, by which later rows are read."""

    width: int
    names: list[str] | None = None  # a frame's, if they are all text
    encoding: Encoding | None = None  # only where some column is not a number

    def design_names(self) -> list[str]:
        """A name for each coefficient."""
        if self.encoding is not None:
            return self.encoding.names
        return column_names(self.names) if self.names else [f"x{i}" for i in range(self.width)]

    def as_encoding(self, means: Floats | None = None) -> Encoding:
        means = np.zeros(self.width) if means is None else means
        return self.encoding or Encoding.for_matrix(self.design_names(), means)

    def design(self, X: Any, owner: str = "logitkit") -> Design:
        """The design of new rows. A frame's columns are matched by name, if training had names."""
        names = frame_names(X) if is_frame(X) else None
        if self.encoding is not None:
            return _encoded(self.encoding, X)
        if names and self.names and names != self.names:
            table = read_table(X)
            return stack([table.numbers(table.find(name)) for name in self.names])
        design = _numeric_frame(X) if is_frame(X) else matrix_design(X)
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
    return Features(len(table.names), names, encoding), design


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def frame_names(X: Any) -> list[str] | None:
    names = X.columns.tolist() if hasattr(X, "iloc") else list(getattr(X, "column_names", None) or X.columns)
    return names if all(isinstance(name, str) for name in names) else None


def matrix_design(X: Any) -> Design:
    """The design of anything without column names. The passes over it will find any NaN or infinity."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd" and X.size:
        return Dense(X)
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
        fix = ". Text columns need a frame, such as pd.DataFrame(X)." * ("convert string" in str(error))
        raise DataError(f"{error}{fix}") from None
    if issparse(X):
        return Sparse(X)
    return Dense(X if X.dtype.kind in "biu" or X.dtype.char in "fd" else X.astype(np.float64))


def require_aligned(**arguments: Any) -> None:
    """Refuse pandas objects whose indexes say that their rows do not belong together."""
    indexes = [(name, value.index) for name, value in arguments.items() if hasattr(value, "iloc")]
    for name, index in indexes[1:]:
        first, first_index = indexes[0]
        if len(index) == len(first_index) and not index.equals(first_index):
            raise DataError(
                f"The pandas indexes of {first} and {name} disagree. Match the rows by label with "
                f"{name}.loc[{first}.index], or by position with {name}.to_numpy()."
            )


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
