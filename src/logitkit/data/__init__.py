"""From files and frames to numbers: reading, column rules, formulas and the stored encoding."""
