"""Reading a fitted KAN: importance, pruning, plots and formulas."""
