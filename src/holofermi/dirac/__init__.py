"""The radial Dirac equation."""
