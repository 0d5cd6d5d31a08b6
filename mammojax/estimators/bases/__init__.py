"""What the estimators share: input checks, and training a network on tables or images."""
