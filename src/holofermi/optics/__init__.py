"""The optical conductivity and the resistivity of a metal, as datasets for a self-energy."""
