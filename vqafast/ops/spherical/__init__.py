"""MSCD's margin, contrastive and KL terms."""
