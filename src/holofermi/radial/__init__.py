"""Numerics shared by the Dirac and Maxwell solvers: collocation, meshes, chunks and zeros."""
