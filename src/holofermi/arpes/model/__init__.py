"""The forward model of a measured image, as a dataset."""
