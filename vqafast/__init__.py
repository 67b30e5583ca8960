"""Fast training of debiased Visual Question Answering models."""
