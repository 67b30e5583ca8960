"""The same functions as ours in plain PyTorch, reading the parameters of our modules."""
