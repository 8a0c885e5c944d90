"""Standard errors, intervals, tests, marginal effects and diagnostics."""
