"""Region features: a reader for each layout, and the store that they are converted to."""
