"""Named columns, and what their cells mean."""

from logitkit.data.table.table import Origin, Table, column_names

__all__ = ["Origin", "Table", "column_names"]
