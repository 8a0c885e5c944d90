"""Each solver is a function from an objective, a start and a stop rule to a `Solution`."""
