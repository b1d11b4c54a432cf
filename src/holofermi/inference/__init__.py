"""Parameters, priors, descent, model selection, sampling and results, with no physics or JAX."""
