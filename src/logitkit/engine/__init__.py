"""The numerical core: designs, losses, sources and solvers. It knows no column names and no files."""
