"""The question encoder: a GRU that computes each shared prefix once."""
