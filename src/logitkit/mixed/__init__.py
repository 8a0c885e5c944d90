"""Random effects: the likelihood with the groups' effects integrated out, and its maximum. Numbers only."""
