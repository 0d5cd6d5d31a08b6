"""The workdir, the training loop, and results from finished folds."""
