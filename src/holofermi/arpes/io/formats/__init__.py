"""Readers of the file formats that ARPES cuts come in. Each returns what the file stores."""
