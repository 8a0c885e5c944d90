"""The loops that BLAS lacks, compiled by Numba. Import a module here only at the point of use."""
