"""A synthetic changing-priors dataset, and the comparison of the methods on it."""
