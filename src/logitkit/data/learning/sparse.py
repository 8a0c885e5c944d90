"""Prepare sparse rows without ever spreading out their columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.encoder import column_sums
from logitkit.data.encoding.factors import Linear
from logitkit.data.formula import Specials
from logitkit.data.learning.request import Request
from logitkit.data.limits import MAX_COLUMNS
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.sparse import SparseTable
from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.data.prepare import Prepared

# Past so many columns, a variable and a term for each would outlast the fit, and fill the model file.
_MOST_NAMED = 50_000


def prepare_sparse(
    formula: str,
    table: SparseTable,
    options: ColumnOptions,
    prepare: Callable[[str, Table, ColumnOptions], Prepared],
) -> Prepared | None:
    """`prepare` decides the classes and the rows. None if a term is more than a column as it is."""
    target, _, terms = formula.partition("~")
    every_column = terms.strip() in ("", ".") and options.features is None and not options.categorical
    request = Request.of(target.strip(), table, replace(options, features=[])) if every_column else None
    wanted: list[str] | int
    if request is not None and request.source_columns == [request.target]:
        filled, width = table.columns.filled, table.columns.matrix.shape[1]
        if len(filled) > MAX_COLUMNS:
            raise DataError(
                f"The rows have {len(filled):,} columns; the limit is {MAX_COLUMNS:,}. Hash them."
            )
        wanted = width if len(filled) > _MOST_NAMED and width <= MAX_COLUMNS else [f"x{i}" for i in filled]
    else:
        request = Request.of(formula, table, options)
        wanted = request.variables
        plain = request.products == [(Linear(name),) for name in wanted] and request.specials == Specials()
        if not plain or not {*request.as_levels, *options.categorical}.isdisjoint(wanted):
            return None
    if (design := table.design(wanted)) is None:
        return None

    others = {name: table[name] for name in (*request.labelled, *request.amounts)}
    dense = Table(others, table.origin, table.dialect)
    prepared = prepare(str(request.target), dense, replace(options, features=[], unpenalized=()))
    assert prepared.block is not None
    if (kept := prepared.plan.rows(dense).kept) is not None:
        table, design = table.take(kept), design.rows(kept.nonzero()[0])
    block = prepared.block._replace(design=design)
    means = column_sums(design, block.weights) / block.row_weights().sum()
    encoding = Encoding.for_matrix(None if isinstance(wanted, int) else wanted, means)
    if (offset := prepared.encoding.offset) is not None:
        encoding = structs.replace(encoding, offset=offset)
    return replace(prepared, encoding=encoding, block=block, table=table)
