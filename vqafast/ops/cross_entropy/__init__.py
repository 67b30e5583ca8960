"""Each row's cross-entropy, which MSCD's Euclidean terms are made of."""
