"""LIBSVM files, whose rows stay sparse."""

import io
from itertools import accumulate

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from logitkit.data.options import ReadOptions
from logitkit.data.reading.files import File
from logitkit.data.reading.formats import explained
from logitkit.data.table import Origin
from logitkit.data.table.sparse import SparseTable
from logitkit.errors import DataError


def read_libsvm(files: list[File], options: ReadOptions) -> SparseTable:
    """The first number of a line is `label`, and index 7 is the column `x7` whatever the least index is."""
    if options.na or options.sheet is not None:
        raise DataError("A LIBSVM file has no missing values and no sheets. Leave out na and sheet.")
    parts = []
    for file in files:
        with explained(file, options), file.open() as stream:
            parts.append(load_svmlight_file(io.BufferedReader(stream), zero_based=True))
    matrices, labels = zip(*parts, strict=True)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], max(each.shape[1] for each in matrices))
    matrix = sparse.vstack(matrices, format="csr") if len(files) > 1 else matrices[0]
    starts = accumulate(map(len, labels), initial=0)
    origin = Origin(range(matrix.shape[0]), list(zip(starts, (file.name for file in files), strict=False)))
    return SparseTable.of(matrix, np.concatenate(labels), origin, open_ended=True)
