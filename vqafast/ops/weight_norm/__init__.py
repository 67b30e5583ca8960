"""Weight normalisation over a whole matrix."""
