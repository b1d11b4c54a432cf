"""From spectra to a black hole: the datasets, the stages of a fit, its checks and its result."""
