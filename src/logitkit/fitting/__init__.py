"""From prepared rows to coefficients: options, penalties, separation and collinearity."""
