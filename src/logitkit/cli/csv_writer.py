"""The writer has moved to `data.table.writing`."""

from logitkit.data.table.writing import write_csv

__all__ = ["write_csv"]
