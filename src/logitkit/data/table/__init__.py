"""Named columns, and what their cells mean."""

from logitkit.data.table.table import Dialect, Origin, Table, column_names

__all__ = ["Dialect", "Origin", "Table", "column_names"]
