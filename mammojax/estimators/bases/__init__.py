"""What the estimators share: `predict`, and training a network on tables or images."""
