"""A folder an op: `interface` checks the arguments, and `reference` or `fused` computes."""
