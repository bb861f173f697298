"""From samples to numbers: one spectral front end, one file for each feature set."""
