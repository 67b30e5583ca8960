"""The step, the loop, and the job that leads from a dataset to a run."""
