"""DCCE's loss and its counterfactual read-out."""
