"""Decide the types, rows, classes and encoding of training data."""
