"""From a cut's own axes and counts to energy from the Fermi level, momentum and noise."""
