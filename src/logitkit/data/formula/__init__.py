"""Formulas as R reads them. They are parsed, never run."""

from logitkit.data.formula.terms import Formula, Grouping, Specials, distinct, parse_formula

__all__ = ["Formula", "Grouping", "Specials", "distinct", "parse_formula"]
