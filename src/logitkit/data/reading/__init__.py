"""Tables from frames and files."""

from logitkit.data.reading.reader import find_paths, is_files, read_batches, read_table

__all__ = ["find_paths", "is_files", "read_batches", "read_table"]
