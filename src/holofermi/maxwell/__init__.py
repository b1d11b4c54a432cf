"""A Maxwell probe at k = 0, and the optical conductivity."""
