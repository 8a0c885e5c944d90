"""Sizes past which input is refused at once. All are far above real use."""

MAX_CLASSES = 10_000
MAX_LEVELS = 1_000_000  # of one column
MAX_COLUMNS = 5_000_000  # of the design
MAX_INTERACTIONS = 10_000  # that a formula expands to
MAX_NESTING = 50  # of a formula's parentheses
MAX_EXPONENT = 20
MAX_KNOTS = 20
MAX_OPERATIONS = 100  # in one term's expression
MAX_CASES = 10_000  # the levels of an expression
MAX_BANDS = 100
