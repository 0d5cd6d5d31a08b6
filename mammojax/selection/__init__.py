"""Every split: the protocols, grouped inner folds, and the thresholds set on them."""
